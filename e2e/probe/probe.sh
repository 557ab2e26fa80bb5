#!/bin/sh
# The command of a probe's task. It adds what it sees to $PROBE_DIR/events, and runs each line
# that the test writes to its pipe. probe.go reads the events.

# note KIND DETAIL adds one event, in a single write.
note() {
  printf '%s\t%s\t%s\n' "$$" "$1" "$2" >>"$PROBE_DIR/events"
}

leave() {
  note exit "$1"
  exit "$1"
}

heard() {
  note signal "$1"
  case " $PROBE_EXIT_ON " in
  *" $1 "*)
    sleep "$linger"
    leave 0
    ;;
  esac
}

if [ "$#" -gt 0 ]; then
  note hook "$1"
  exit
fi

linger=0
mkfifo "$PROBE_DIR/orders-$$"
exec 3<>"$PROBE_DIR/orders-$$"
for signal in HUP INT TERM USR1 USR2; do
  trap "heard SIG$signal" "$signal"
done

found=
for folder in "$NOMAD_ALLOC_DIR/data" "$NOMAD_TASK_DIR"; do
  left=
  [ ! -e "$folder/left" ] || read -r left <"$folder/left"
  found="$found$left|"
  echo "$PROBE_REVISION" >"$folder/left"
done
note start "$found$NOMAD_ALLOC_ID|$PROBE_NODE|$NOMAD_GROUP_NAME|$NOMAD_ALLOC_INDEX|$((GANG_ATTEMPT))|$PROBE_REVISION|$PROBE_VALUE"

eval "$PROBE_THEN"
while :; do
  read -r order <&3 && eval "$order"
done
