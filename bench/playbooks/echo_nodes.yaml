name: echo-nodes
nodes:
  first:
    agent: "local://echo"
    inputs:
      text: "${user.text}"
    outputs: [result]
  second:
    agent: "local://echo"
    depends_on: [first]
    inputs:
      text: "${first.result}"
    outputs: [result]
  third:
    agent: "local://echo"
    depends_on: [second]
    inputs:
      text: "${second.result}"
    outputs: [result]
