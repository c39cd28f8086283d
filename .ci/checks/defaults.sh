# shellcheck shell=bash
# What must be right and safe with no option set: its conformance suite, and the scripts that reproduce known faults.
hosted "$SHARED/conformance/run.py" "$SLACKWATER" defaults | sed 's/^/hosted: /' &
failed=0
"$SHARED/conformance/run.py" "$SLACKWATER" defaults || failed=1
"$SHARED/faults/defaults/run" "$SLACKWATER" || failed=1
wait $! || failed=1
exit $failed
