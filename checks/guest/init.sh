#!/bin/busybox sh
# shellcheck shell=dash
# The guest's first process: runs /script, and sends what it left behind over the console.
/bin/busybox --install -s /bin
mkdir -p /proc /sys /dev /tmp /job/out /result
mount -t proc proc /proc
mount -t sysfs sysfs /sys
mount -t devtmpfs devtmpfs /dev
mount -t cgroup2 cgroup2 /sys/fs/cgroup
mount -t tracefs tracefs /sys/kernel/tracing
chmod 1777 /tmp /job /job/out

cd /job || exit
PATH=/job:/bin HOME=/tmp sh /script </dev/null >/result/stdout 2>/result/stderr
echo $? >/result/status
dmesg >/result/kernel_log
mv /job/out /result
echo "<result>"
tar -czf - -C /result . | base64
echo "</result>"
reboot -f
