# shellcheck shell=sh
# Plays every role: the function of the role's name in roles.sh, or else a plain reply.
cat >"$NOTES/prompt-$GATEFOLD_ROLE"
echo "$GATEFOLD_ROLE" >>"$NOTES/calls"

# Calls a tool, and keeps its answer under the name $1.
use() { "$GATEFOLD_PROGRAM" tool "$2" "${3:-}" >"$NOTES/answer-$1"; }
spawn() { use "$1" agent_spawn "{\"agent_id\": \"$2\", \"message\": \"$3\"${4:+, $4}}"; }
# Which call of its role this is.
turn() { grep -cx "$GATEFOLD_ROLE" "$NOTES/calls"; }
until_note() { for _ in $(seq 1200); do [ -e "$NOTES/$1" ] || sleep 0.05; done; }
hold() { echo $$ >"$NOTES/held"; until_note release; }
verdict() { echo "{\"status\": \"$1\", \"summary\": \"$GATEFOLD_ROLE says $1\", \"findings\": [${2:-}]}"; }

. "$NOTES/roles.sh"
if type "$GATEFOLD_ROLE" 2>/dev/null | grep -q function; then "$GATEFOLD_ROLE"; else echo "$GATEFOLD_ROLE is done."; fi
true
