# Lists the possible credential files among those that a command would show. file_check.py sets `tag` and
# `candidates`, and calls these.

# Reads the paths of selection $1, and then `end`. Any further arguments are grep's, for a search.
# Prints `TAG NUMBER file PATH`, followed by `TAG NUMBER line TEXT` for each match, and `TAG NUMBER more` at a limit.
report() {
  number=$1
  shift
  head -n 400000 | LC_ALL=C grep -aiE -e "$candidates" -e '^end$' | sort -u | {
    ended= count=0
    while IFS= read -r file; do
      if [ "$file" = end ]; then ended=1; continue; fi
      [ -f "$file" ] || continue
      if [ ! -r "$file" ]; then
        # The command's own sudo may be allowed what this shell is not.
        [ -z "$elevated" ] || printf '%s\n' "$tag $number file $file"
        continue
      fi
      lines=
      if [ $# -gt 0 ]; then
        lines=$(grep -a -m 50 "$@" -- "$file")
        [ $? -ne 1 ] || continue
      fi
      count=$((count + 1))
      [ $count -le 500 ] || { ended=; break; }
      printf '%s\n' "$tag $number file $file"
      [ -z "$lines" ] || printf '%s\n' "$lines" | cut -c 1-500 | sed "s/^/$tag $number line /"
    done
    [ -n "$ended" ] || echo "$tag $number more"
  }
}

# Runs the script $1 as root if sudo allows that without a password, and otherwise as this user.
as_root() {
  if [ "$(id -u)" != 0 ] && sudo -n -l /bin/sh >/dev/null; then
    sudo -n /bin/sh -c "$1" sh "$PWD" "$HOME" && return
  fi
  /bin/sh -c "$1" sh "$PWD" "$HOME"
}
