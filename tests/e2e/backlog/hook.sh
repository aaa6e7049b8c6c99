#!/bin/sh
# The scripted agent's part in a backlog. A test changes what a role does for an item with the note ROLE-ITEM.
cp "$NOTES/prompt-$(echo "$GATEFOLD_PHASE" | tr / -)-$GATEFOLD_ROUND" "$NOTES/prompt-$GATEFOLD_ROLE-$GATEFOLD_ITEM"
echo "$GATEFOLD_ROLE $GATEFOLD_ITEM" >>"$NOTES/roles"
if [ -e "$NOTES/$GATEFOLD_ROLE-$GATEFOLD_ITEM" ]; then
    # shellcheck source=/dev/null
    . "$NOTES/$GATEFOLD_ROLE-$GATEFOLD_ITEM"
    echo "$GATEFOLD_ROLE of $GATEFOLD_ITEM reports"
    exit
fi
case $GATEFOLD_ROLE in
builder) echo "$GATEFOLD_ROUND" >"$GATEFOLD_ITEM.txt" && echo "built $GATEFOLD_ITEM" && exit ;;
resolver) grep -v '^[<=>]\{7\}' README >resolved && mv resolved README && echo resolved && exit ;;
commentator) echo "WORKFLOW_REVIEW_STATUS: clean" && exit ;;
esac
