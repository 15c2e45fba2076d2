# A machine whose init is agentd. On Debian for x86-64, this needs the packages qemu-system-x86, cpio and e2fsprogs.
CONFIG ?= examples/robot/robot.yaml

.PHONY: kernel boot test-boot test-recovery

# Debian's current kernel, unpacked and not installed. The guest tests skip without it.
kernel: .guest/kernel

boot: .venv/installed .guest/kernel
	$(BIN)/python deploy/initramfs.py $(CONFIG) .guest/initramfs.cpio --kernel .guest/kernel
	deploy/boot.sh .guest/kernel .guest/initramfs.cpio

# The guest tests take minutes under emulation, so `make test` leaves them out.
test-boot: .venv/installed .guest/kernel
	$(BIN)/pytest -q tests/guest

test-recovery: .venv/installed .guest/kernel
	$(BIN)/pytest -q tests/guest/by_hand.py

.guest/kernel:
	rm -rf .guest && mkdir .guest && echo '*' > .guest/.gitignore
	cd .guest && apt-get download -qq $$(apt-cache depends linux-image-amd64 | awk '/Depends: linux-image/ {print $$2}')
	dpkg-deb --extract .guest/*.deb .guest/unpacking
	rm .guest/*.deb && mv .guest/unpacking $@
