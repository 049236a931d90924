#!/bin/sh
# A plug-in for node-problem-detector, which sets the node condition of npd-monitor.json. It needs
# no GPU: it reads what check-node.sh left. Exit code 0 is healthy, 1 a problem and 2 unknown.
latest=${P2PBENCH_RESULTS:-/var/lib/p2pbench}/latest

if ! [ -s "$latest" ]; then
    echo "p2pbench has not run on this node"
    exit 2
fi
read -r status verdict <"$latest"
case $status in
1 | 4) echo "$verdict" && exit 1 ;;
0) ;;
*) echo "${verdict:-p2pbench ended with exit code $status}" && exit 2 ;;
esac
if [ -n "$(find "$latest" -mtime +7)" ]; then
    echo "p2pbench has not run on this node for over a week"
    exit 2
fi
echo "$verdict"
