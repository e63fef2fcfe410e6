# One step of a transfer. It answers in JSON, with `error` if the file system refused.
param($Step, $Path, $Destination, [long]$Offset, [int]$Size, [byte[]]$Data)
$ErrorActionPreference = 'Stop'

function Get-Kind($Item) {
    if ($Item.LinkType -in 'SymbolicLink', 'Junction') { 'link' }
    elseif ($Item -is [IO.DirectoryInfo]) { 'folder' }
    else { 'file' }
}

function Get-Entry($Item) {
    $kind = Get-Kind $Item
    @{ name = $Item.Name; kind = $kind; size = $(if ($kind -eq 'file') { $Item.Length } else { 0 }) }
}

function Find-Item($Place) {
    try { Get-Item -LiteralPath $Place -Force } catch [Management.Automation.ItemNotFoundException] { }
}

function Resolve-Links($Place, $Followed = 0) {
    if ($Followed -gt 20) { throw 'Too many levels of links' }
    $Place = [IO.Path]::GetFullPath($Place)
    $parent = [IO.Path]::GetDirectoryName($Place)
    if (-not $parent) { return $Place }
    $parent = Resolve-Links $parent $Followed
    $Place = [IO.Path]::Combine($parent, [IO.Path]::GetFileName($Place))
    $item = Find-Item $Place
    if (-not $item -or (Get-Kind $item) -ne 'link' -or @($item.Target)[0] -like 'Volume{*') { return $Place }
    Resolve-Links ([IO.Path]::Combine($parent, @($item.Target)[0])) ($Followed + 1)
}

$answer = @{}
$writing = $false
try {
    switch ($Step) {
        'locate' {
            $real = Resolve-Links ([IO.Path]::Combine($HOME, $Path))
            $answer.path = $real.Replace('\', '/')
            if ($item = Find-Item $real) { $answer.entry = Get-Entry $item }
        }
        'list' { $answer.entries = @(Get-ChildItem -LiteralPath $Path -Force | ForEach-Object { Get-Entry $_ }) }
        'make_folder' { $null = [IO.Directory]::CreateDirectory($Path) }
        'create' { [IO.File]::Open($Path, 'CreateNew').Dispose() }
        'read' {
            # A log that a service holds open can be read too.
            $file = [IO.File]::Open($Path, 'Open', 'Read', 'ReadWrite, Delete')
            $file.Position = $Offset
            $buffer = [byte[]]::new($Size)
            $answer.data = [Convert]::ToBase64String($buffer, 0, $file.Read($buffer, 0, $Size))
        }
        'write' {
            $file = [IO.File]::Open($Path, 'Open', 'Write')
            $file.Position = $Offset
            $file.Write($Data, 0, $Data.Length)
            $file.Flush()
        }
        'replace' {
            $old = Find-Item $Destination
            if ($old -and $old.LinkType -eq 'HardLink') {
                # Written in place, so that every name shows it. It grows first, in case the disk is full.
                $staged = [IO.File]::OpenRead($Path)
                $file = [IO.File]::Open($Destination, 'Open', 'Write', 'Read')
                if ($staged.Length -gt $file.Length) { $file.SetLength($staged.Length) }
                $writing = $true
                $staged.CopyTo($file)
                $file.SetLength($staged.Length)
                $file.Flush()
                $staged.Dispose()
                [IO.File]::Delete($Path)
            }
            # Replace keeps the access list of the file that was there.
            elseif ($old) { [IO.File]::Replace($Path, $Destination, [NullString]::Value) }
            else { [IO.File]::Move($Path, $Destination) }
        }
        'discard' { if ([IO.File]::Exists($Path)) { [IO.File]::Delete($Path) } }
        'discard_folder' { [IO.Directory]::Delete($Path) }
    }
}
catch { $answer = @{ error = $_.Exception.GetBaseException().Message; half_written = $writing } }
finally { foreach ($stream in $file, $staged) { if ($stream) { $stream.Dispose() } } }
ConvertTo-Json $answer -Compress -Depth 3
