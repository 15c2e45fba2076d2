#!/bin/sh
# Boots an initramfs in QEMU, with a watchdog and no network device. The console is this terminal.
# To press the power button, type Ctrl-A, C, then `system_powerdown`. A reset ends QEMU too.
set -eu
if [ $# -lt 2 ]; then
  echo "Usage: $0 UNPACKED_KERNEL INITRAMFS [QEMU OPTION]..." >&2
  exit 2
fi
kernel=$1 initramfs=$2
shift 2

exec qemu-system-x86_64 -accel "${ACCEL:-tcg}" -M q35 -cpu Nehalem,+rdrand -smp 2 -m 1536 \
  -nodefaults -nic none -display none -serial mon:stdio -no-reboot \
  -device i6300esb -action watchdog=reset \
  -kernel "$kernel"/boot/vmlinuz-* -initrd "$initramfs" \
  -append "console=ttyS0 quiet panic=-1 AGENTD_OBSERVABILITY_LOG_FORMAT=json" "$@"
