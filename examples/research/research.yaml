# factline run research.yaml --var topic="event sourcing" --var github_token=...
# It needs ANTHROPIC_API_KEY, OPENAI_API_KEY, Node and Python.
name: research
description: One model gathers sources on a topic, and another saves a report of them.

mcp_servers:
  github:
    command: npx
    args: [-y, "@modelcontextprotocol/server-github"]
    env:
      GITHUB_TOKEN: ${user.github_token}

nodes:
  gather:
    agent: llm://claude-sonnet-4-5
    system_prompt: |
      Collect what a newcomer should know about the topic. Search first, read the
      best pages, and find a repository that shows it in use. Keep each source's address.
    inputs:
      topic: ${user.topic}
    tools:
      - builtin://web_search
      - builtin://fetch_url
      - builtin://json_parse
      - mcp://github
    outputs: [notes]

  write:
    agent: llm://gpt-4o
    depends_on: [gather]
    system_prompt: Turn the notes into a one-page report. Lay it out with your tool, and save it as report.md.
    inputs:
      notes: ${gather.notes}
    tools:
      - builtin://write_file
      - python://layout.as_markdown
    outputs: [report]

tests:
  - name: the writer has the last word
    input: {topic: logs, github_token: none}
    results:
      gather: {output: {text: Logs only grow.}}
      write: {output: {text: Saved.}}
    expect:
      calls:
        write: {model: gpt-4o}
      reply: {body: {text: Saved.}}
