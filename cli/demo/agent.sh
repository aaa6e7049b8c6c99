#!/bin/sh
# A scripted stand-in for an agent. No model is involved: it plays each role from this file.
cat >/dev/null
echo "$GATEFOLD_CALL" >>../calls

# Writes greet.sh with the given test for the flag and the given ordinary greeting.
write_greeter() {
    cat >greet.sh <<END
#!/bin/sh
$1
if [ "\$1" = --shout ]; then
    echo "Hello, \$2!" | tr '[:lower:]' '[:upper:]'
else
    echo "$2, \$1!"
fi
END
}
usage='[ "$#" -gt 0 ] && [ "$*" != --shout ] || { echo "usage: greet.sh [--shout] NAME" >&2; exit 2; }'

case "$GATEFOLD_ROLE $GATEFOLD_ROUND" in
"architect 1")
    printf '(scripted) Handle --shout in greet.sh; check.sh covers it.\nWORKFLOW_PLAN_STATUS: ready\n' ;;
"explorer 1")
    echo "(scripted) Reuse tr for the upper case, and expect() in check.sh." ;;
"recapper 1")
    printf '(scripted) Make greet.sh --shout NAME greet in upper case.\nWORKFLOW_HANDOFF_STATUS: ready\n' ;;
"builder 1")
    write_greeter "" Hello
    echo "(scripted) Added --shout." ;;
"builder 2")
    # The demo kills the engine now. This call goes on without it, and makes a typo.
    touch ../kill-now
    for _ in $(seq 300); do [ -e ../killed ] || sleep 0.1; done
    write_greeter "$usage" Helo
    echo "(scripted) Added a usage message." ;;
"builder "*)
    write_greeter "$usage" Hello
    echo "(scripted) Fixed the typo that the check found." ;;
"commentator "*)
    if grep -q usage greet.sh; then
        printf '(scripted) A missing name is now refused.\nWORKFLOW_REVIEW_STATUS: clean\n'
    else
        printf '(scripted) With no name, it greets nobody. Print the usage.\nWORKFLOW_REVIEW_STATUS: blocking\n'
    fi ;;
esac
