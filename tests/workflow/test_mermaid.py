from agentd.workflow.definition import recorded
from agentd.workflow.mermaid import flowchart
from tests.support.flows import body, graph


def test_a_flowchart_shows_cases_guards_and_bodies_and_keeps_text_as_text():
    workflow = graph(
        pick={"kind": "switch", "depends_on": "start", "on": 1, "cases": {'"|': "each"}, "description": "<b>\n`#;"},
        each={"kind": "foreach", "over": [], "body": body({"kind": "noop"})},
        end={"kind": "finish", "depends_on": "each", "when": "1 < 2"},
    )
    assert flowchart(recorded(workflow)).splitlines() == [
        "flowchart TD",
        '  n1(["start<br>manual"])',
        '  n2{"pick<br>switch<br>#60;b#62;#10;#96;#35;#59;"}',
        '  n3["each<br>foreach"]',
        '  subgraph n5["each: body"]',
        '    n6["b1<br>noop"]',
        "  end",
        "  n3 -.- n5",
        '  n4(["end<br>finish"])',
        "  n1 --> n2",
        '  n2 -->|"#34;#124;"| n3',
        '  n3 -->|"when 1 #60; 2"| n4',
    ]
