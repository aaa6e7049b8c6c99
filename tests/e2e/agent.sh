#!/bin/sh
# A scripted agent for the built-in modes. It keeps its notes outside the project, and first runs the test's hook.
cat >"$NOTES/prompt-$(echo "$GATEFOLD_PHASE" | tr / -)-$GATEFOLD_ROUND"
echo "$GATEFOLD_CALL" >>"$NOTES/calls"

# Says that the call has got this far, and waits to be released.
hold() {
    echo $$ >"$NOTES/held.$$" && mv "$NOTES/held.$$" "$NOTES/held"
    for _ in $(seq 3000); do [ -e "$NOTES/release" ] && return; [ -d "$NOTES" ] || exit 1; sleep 0.02; done
}
CLEAN_ROUND=2
[ ! -e "$NOTES/hook.sh" ] || . "$NOTES/hook.sh"

echo "$GATEFOLD_PHASE says $GATEFOLD_ROUND"
case $GATEFOLD_ROLE in
interviewer) echo "WORKFLOW_GRILLING_STATUS: $([ "$GATEFOLD_ROUND" = 1 ] && echo questions || echo ready)" ;;
architect) echo "WORKFLOW_PLAN_STATUS: ready" ;;
recapper) echo "WORKFLOW_HANDOFF_STATUS: ready" ;;
builder) echo "$GATEFOLD_PHASE $GATEFOLD_ROUND" >>built.txt ;;
commentator) echo "WORKFLOW_REVIEW_STATUS: $([ "$GATEFOLD_ROUND" -ge $CLEAN_ROUND ] && echo clean || echo blocking)" ;;
esac
