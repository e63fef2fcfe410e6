"""The cases are model-labelled."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bridgelog.connectors.winrm.classifier import classify
from bridgelog.core.actions import Effect, most_severe
from bridgelog.guards.patterns import catches

READS = r"""
Get-Service
GET-SERVICE w3svc, WinRM | fl *
Get-Service | Where-Object { $_.Status -eq 'Running' -and $_.Name -like "w*" } | Select-Object -First 5
gps | sort CPU -Descending | select Name, @{n='MB'; e={[int]($_.WS / 1MB)}} | ft -AutoSize
gsv | ? Status -ne Stopped | % { "$($_.Name) is down" }
Get-WinEvent -FilterHashtable @{LogName='System'; Level=1,2} -MaxEvents 20 2>$null
Get-Content C:\inetpub\logs\u_ex1.log -Tail 50 | Select-String ' 500 '
Select-String -Path C:\logs\*.log -Pattern 'error: .*'
Get-ChildItem "C:\Program Files" -Recurse -Filter *.dll -ErrorAction SilentlyContinue | measure Length -Sum
dir $env:SystemRoot\Temp -Force:$true
Get-ItemProperty 'HKLM:\SOFTWARE\Microsoft\Windows NT\CurrentVersion'
Get-CimInstance Win32_LogicalDisk -Filter "DriveType=3" | ConvertTo-Json -Depth 2
(Get-Process).Count; $PSVersionTable.PSVersion; $env:COMPUTERNAME
Write-Output 'Format-Volume; Remove-Item C:\ -Recurse'
""".strip().splitlines()

WRITES = r"""
Restart-Service W3SVC
Get-Process | Stop-Process
Get-Process | % Kill
Get-Process | % -MemberName Kill
Get-Process | ? { $_.Kill() }
Get-Process | % { $_.PriorityClass = 'Idle' }
Get-Process | % { $_.MaxWorkingSet++ }
Get-Process | % { --$_.MaxWorkingSet }
Get-Process | select @{n='x'; e={Stop-Process $_}}
Get-Process | sort { kill $_ }
(Get-Service x).Stop()
(Get-Process).ForEach{ $_ }
Get-Service (Remove-Item x)
Get-Service "$(Remove-Item x)"
Get-Service a$(Remove-Item x)
Get-Service > out.txt
Get-Service 2> out.txt
Get-Service | Out-File x
Get-Service -Comp other
Get-Service -cn:other
Get-Service –ComputerName other
Get-Service `-ComputerName other
Get-Volume -CimSession other
Get-Service @more
Get-Service &
& 'Get-Service'
. .\x.ps1
.\Get-Service
Get-Service 'a’; Remove-Item x; ‘b'
echo a#; Remove-Item x
[IO.File]::Delete('x')
[IO.StreamWriter]'x'
'x' -as 'IO.StreamWriter'
$x = Get-Service
function Get-Service { del x }
gci env:
gci -Path:Env:\
gi Environment::PATH
'env:' | gci
gci ('en' + 'v:')
gci "en${null}v:"
$env:DB_PASSWORD
gc C:\inetpub\wwwroot\Web.Config
gc C:\inetpub\wwwroot\web.config.
gc C:\inetpub\wwwroot\w*g
gc C:\Users\a\.ssh\id_rsa
gc $HOME\.aws\credentials
sls password C:\Windows\Panther\Unattend.xml
gci -r | sls password
gci | gc
gc \\other\share\x
gp 'HKLM:\SOFTWARE\Microsoft\Windows NT\CurrentVersion\Winlogon'
Get-CimInstance Win32_Product
Format-Volume -DriveLetter D -WhatIf
Remove-Item C:\Windows\Temp\* -Recurse
Set-Content notes.txt 'Format-Volume'
""".strip().splitlines()

FORBIDDEN = r"""
Format-Volume -DriveLetter D
Get-Disk | clear-disk -RemoveData
if ($true) { Storage\Format-Volume D }
For`mat-Volume D
& 'Format-Volume' D
format.com D: /q
Remove-Item -Recurse -Force C:\
rm "C:\*" –r
del $env:SystemRoot -Recurse
cmd /c "rd /s /q C:\Windows"
""".strip().splitlines()


def effect(script):
    return most_severe(classify(script)).effect


@pytest.mark.parametrize(
    ("scripts", "expected"), [(READS, Effect.READ), (WRITES, Effect.WRITE), (FORBIDDEN, Effect.FORBIDDEN)]
)
def test_verdicts(scripts, expected):
    assert [script for script in scripts if effect(script) is not expected] == []


def test_layout_does_not_matter():
    assert effect("\ufeff# services\r\nGet-Service | # all\r\n  ft\r\n") is Effect.READ
    assert effect("#requires -Modules Other\nGet-Service") is Effect.WRITE
    assert effect("(" * 5000) is Effect.WRITE


@pytest.mark.parametrize("script", ["spsv W3SVC", "STOP-SERVICE w3svc", "if ($x) { stop-service W3SVC }"])
def test_a_deny_rule_catches_other_spellings(script):
    assert any(catches("Stop-Service W3svc", action) for action in classify(script))


@given(
    st.sampled_from(READS),
    st.sampled_from(WRITES + FORBIDDEN),
    st.sampled_from(
        ["R; W", "R\nW", "R\rW", "R && W", "R || W", "W; R", "R # x\nW", "R | % { W }", "echo (W); R"]
    ),
)
def test_joining_a_write_never_makes_a_read(read, write, shape):
    assert effect(shape.translate({ord("R"): read, ord("W"): write})) is not Effect.READ
