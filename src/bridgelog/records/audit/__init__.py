"""`audit.db`: the call log and the activity log. Neither holds a value from a call.

`rows` makes a call's row, `log` writes it and `chain` signs it. `spill` keeps rows while the disk is full, and `gaps`
records those that were lost. `activity` and `settings_changes` write the activity log. `queries` and `export` read
the call log, and `offline` lets a command write to it while no daemon runs.
"""
