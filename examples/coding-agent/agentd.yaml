# A coding agent. It may edit only project/, a person approves each edit and command, and it has succeeded only
# once the tests pass. It changes project/prices.py, so work on a copy of this folder.
#
# The tests run whatever the model wrote. So both servers use a sandbox, in which there is no other folder of yours and
# no network. That needs Linux 6.12. Elsewhere, take out `sandbox:` and `--sandbox`, and read each edit with care.
#
#   npm install --global @modelcontextprotocol/server-filesystem
#   agentd -c agentd.yaml --intelligence https://HOST/v1 --model NAME
agent:
  instruction: |
    The tests of this project fail. Find the cause and fix it, without changing the tests.
    Run them with `python3 -B -m unittest`, in the mode foreground-raw. Then say what was wrong.
  tools:
    allow: [fs.read_text_file, fs.list_*, fs.search_files, fs.edit_file, fs.write_file, dev.run]
  approve: destructive
  verify:
    server: dev
    tool: run
    args: { raw: true, command: python3, args: [-B, -m, unittest], mode: foreground-raw, timeout: 240 }
    expect: result.exit_code == 0

mcp:
  servers:
    - name: fs
      command: mcp-server-filesystem
      args: [project]
      sandbox: { write: [project], network: none }
    - name: dev
      command: agentd
      args: [dev, --allow, python3, --root, project, --sandbox]
      timeout: 5m

limits:
  run:
    tokens: 200000
