"""What a long run with many tools is billed, by a model with a prefix cache."""

from benchmarks.contestants import AGENTD, OPENAI_AGENTS, PEER_SCRIPTS, PYDANTIC_AI, Contestant
from benchmarks.figures.agent_loop import INSTRUCTION, PEERS, command
from benchmarks.measure import Figure
from benchmarks.process import start
from benchmarks.stubs.billing import Bill
from benchmarks.stubs.errands import CALLS, NEEDED, BillingModel, CatalogueStub
from benchmarks.stubs.model import ANSWER

THRIFTY = {OPENAI_AGENTS: "thrifty_openai_agents.py", PYDANTIC_AI: "thrifty_pydantic_ai.py"}


def bill_of(contestant: Contestant, kilobytes: int, *, with_remedies: bool = False, reads_all: bool = False) -> Bill:
    with BillingModel(reads_all) as model, CatalogueStub(kilobytes * 1000) as tools:
        arguments = command(contestant, model, tools)
        if with_remedies and contestant is not AGENTD:
            script = str(PEER_SCRIPTS / THRIFTY[contestant])
            arguments = [contestant.program("python"), script, INSTRUCTION, model.url, tools.url, *NEEDED]
        with start(arguments) as process:
            process.wait()
            process.require(tools.called == CALLS, f"did not make the {len(CALLS)} tool calls, once each")
            process.require(process.stdout.strip() == ANSWER, "did not print the model's answer")
            process.require(contestant is not AGENTD or reads_all or model.turns == 50, "did not take 50 turns")
    return model.bill


def figures_for(kilobytes: int) -> list[Figure]:
    """`kilobytes` is the size of each large result."""

    def bill(suffix: str, title: str, target: float | None = None, **options: bool) -> Figure:
        def dollars(contestant: Contestant) -> float:
            return bill_of(contestant, kilobytes, **options).dollars

        return Figure(f"bill-{kilobytes}{suffix}", title, "$", dollars, PEERS, target, rounds=1)

    def missed(contestant: Contestant) -> float:
        return 100 * (1 - bill_of(contestant, kilobytes).share_read)

    return [
        bill("", f"The bill with 200 tools and three results of {kilobytes} kB", target=0.5),
        bill("-read-all", "The same, if the model reads all of each result", reads_all=True),
        bill("-remedies", "The same, with the peers' remedies on", with_remedies=True),
        Figure(f"bill-{kilobytes}-misses", "Prompt tokens that are not cache reads", "%", missed, (), 10, rounds=1),
    ]


FIGURES = [*figures_for(100), *figures_for(400)]
