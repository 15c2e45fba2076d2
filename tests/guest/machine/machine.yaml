# A job that freezes its own supervisor at the first boot, and at the second runs a server out of memory.
lifecycle: { run_id: ordeal }
store:
  file: { path: /disk/store, min_free: 1MB }
security:
  cgroup: { spec: auto, memory_max: 128MB }
mcp:
  connect_timeout: 5m
  default_timeout: 5m
  servers:
    - { name: witness, command: python, args: [-IS, trouble.py], protocol: legacy }
    - { name: glutton, command: python, args: [-IS, trouble.py], protocol: legacy }
workflows:
  - name: ordeal
    steps:
      start: { kind: once }
      first: { kind: mcp.tool, depends_on: start, server: witness, tool: identify }
      freeze: { kind: mcp.tool, depends_on: first, server: witness, tool: freeze_once, idempotent: true }
      before: { kind: mcp.tool, depends_on: freeze, server: witness, tool: identify }
      gorge: { kind: mcp.tool, depends_on: before, server: glutton, tool: gorge, on_error: continue }
      after: { kind: mcp.tool, depends_on: gorge, server: witness, tool: identify }
      resumed: { kind: assert, depends_on: after, condition: steps.first.output.boot != steps.after.output.boot }
      spared: { kind: assert, depends_on: resumed, condition: steps.before.output == steps.after.output }
      done: { kind: finish, depends_on: spared, output: Survived. }
init:
  modules:
    [watchdog, i6300esb, virtio_ring, virtio_pci_modern_dev, virtio_pci_legacy_dev, virtio, virtio_pci, virtio_blk,
     crc32c_generic, crc16, jbd2, mbcache, ext4]
  mounts: { source: /dev/vda, target: /disk, type: ext4 }
  watchdog: { timeout: 90s }
