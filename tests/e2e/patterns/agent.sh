#!/bin/sh
# A scripted agent for the orchestration patterns. It keeps each prompt, and numbers its calls for each phase and item.
name=$(echo "$GATEFOLD_PHASE${GATEFOLD_ITEM:+@$GATEFOLD_ITEM}" | tr / -)
echo "$name" >>"$NOTES/calls"
count=$(grep -cxF "$name" "$NOTES/calls")
{ cat; echo; echo "tools: $GATEFOLD_TOOLS"; } >"$NOTES/prompt-$name-$count"

if grep -qxF "$name $count" "$NOTES/hold" 2>/dev/null; then
    echo $$ >"$NOTES/held.$$" && mv "$NOTES/held.$$" "$NOTES/held"
    until [ -e "$NOTES/release" ] || [ ! -d "$NOTES" ]; do sleep 0.02; done
fi

# The test lists the words for a role, in order. After them comes the usual one.
next_word() {
    echo >>"$NOTES/turns-$1$GATEFOLD_ITEM"
    word=$(cut -d' ' -f"$(wc -l <"$NOTES/turns-$1$GATEFOLD_ITEM")" "$NOTES/words-$1" 2>/dev/null)
    echo "${word:-$2}"
}

echo "$name says $count"
case $GATEFOLD_ROLE/${GATEFOLD_PHASE##*/} in
critic/score)
    word=$(next_word score PASS)
    echo "{\"status\": \"${word%:*}\", \"scores\": [3, 9], \"summary\": \"Which one?\", \"primary\": 2,"
    echo "\"fallback\": $([ "$word" = PASS:unknown ] && echo 3 || echo 1)}" ;;
critic/*)
    echo "{\"status\": \"$(next_word critic PASS)\", \"summary\": \"$name judges $count\", \"issues\": [],"
    echo '"next_step": "Red or blue?", "search_needed": false}' ;;
manager/*) echo "{\"status\": \"$(next_word manager READY)\", \"task\": \"the normal task\", \"questions\": [\"How big?\"]}" ;;
planner/plans)
    echo '{"plans": [{"approach": "slow", "steps": ["slow one"]}, {"approach": "quick", "steps": ["quick one", "quick two"]}]}' ;;
splitter/*) echo '{"left": "Do the left.", "right": "Do the right."}' ;;
analyst/*)
    mkdir -p "$GATEFOLD_ARTIFACTS/data/plots"
    echo "the reduced figures" >"$GATEFOLD_ARTIFACTS/data/totals.csv"
    printf '\211PNG' >"$GATEFOLD_ARTIFACTS/data/plots/trend.png" ;;
esac
