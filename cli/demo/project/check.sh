#!/bin/sh
expect() {
    wanted=$1
    shift
    got=$(sh greet.sh "$@")
    [ "$got" = "$wanted" ] || { echo "greet.sh $*: wanted '$wanted', got '$got'"; exit 1; }
}
expect "Hello, Ada!" Ada
expect "HELLO, ADA!" --shout Ada
echo "2 checks passed"
