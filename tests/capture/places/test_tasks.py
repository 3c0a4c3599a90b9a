"""A call that is never answered is traced to the line where its task failed, waits or ended."""

import asyncio
import gc
import logging
import weakref
from contextlib import asynccontextmanager, suppress
from functools import partial
from pathlib import Path

import pytest

import tracekit
from tests.live import (
    CONFIG,
    ask,
    findings,
    pass_time,
    recorded,
    signals,
    source_at,
    take,
    traces,
)
from tests.logs import THINKING
from tracekit.capture.frameworks import adapters
from tracekit.protocol import parts as p
from tracekit.replay.model import messages

SECRET = "INV-planted-secret"
RAISES, HANGS = "return {}[invoice_id]", "await asyncio.Event().wait()"


async def refund(invoice_id):
    await asyncio.sleep(0)
    return {}[invoice_id]


async def lookup(invoice_id):
    await asyncio.Event().wait()


TOOLS = {"refund": refund, "lookup": lookup}


async def run(call):
    return await TOOLS[call.name](**call.args)


def calling(*tools):
    async def script(peer):
        await peer.accept()
        calls = [
            {"id": f"c{number}", "name": tool, "args": {"invoice_id": SECRET}}
            for number, tool in enumerate(tools, 1)
        ]
        await peer.send({"toolCall": {"functionCalls": calls}})
        await peer.expect(p.ClientContent)
        await peer.send(messages.turn_complete("IDLE"))

    return script


async def settle():
    for _ in range(10):
        await asyncio.sleep(0)


@asynccontextmanager
async def dispatching(start, *tools, **options):
    """An app that starts a task for each call, goes on reading, and hangs up 12 s later."""

    async def receive():
        async for message in session.receive():
            for call in message.tool_call.function_calls if message.tool_call else ():
                started.append(asyncio.create_task(start(call)))
            dispatched.set()

    started, dispatched = [], asyncio.Event()
    async with recorded(calling(*tools), **options) as session:
        receiver = asyncio.create_task(receive())
        await dispatched.wait()
        await settle()
        yield session, started
        await pass_time(session, 12)
    for task in receiver, *started:
        task.cancel()
    await asyncio.gather(receiver, *started, return_exceptions=True)


def about(call_id):
    [finding] = [one for one in findings() if call_id in one.message and one.severity != "info"]
    return finding


def closing_over(call):
    async def work():
        await TOOLS[call.name](**call.args)

    return work()


async def anonymous(work):
    await work


async def with_a_child(call):
    await asyncio.wait_for(TOOLS[call.name](**call.args), 600)


async def in_a_group(call):
    async with asyncio.TaskGroup() as group:
        group.create_task(TOOLS[call.name](**call.args))


async def by_name(name, args):
    await TOOLS[name](**args)


async def bound(function):
    await function()


@pytest.mark.parametrize(
    "start",
    [
        run,
        closing_over,
        with_a_child,
        in_a_group,
        lambda call: TOOLS[call.name](**call.args),
        lambda call: by_name(call.name, call.args),
        lambda call: bound(partial(run, call)),
        lambda call: anonymous(run(call)),
        lambda call: asyncio.wait_for(run(call), 600),
    ],
)
async def test_each_of_two_calls_gets_its_own_line_however_its_task_is_started(start):
    async with dispatching(start, "lookup", "refund"):
        pass
    hanging, raising = about("c1"), about("c2")
    assert (source_at(hanging)[0], hanging.at[0].function) == (HANGS, "lookup")
    assert "still waiting" in hanging.message
    assert (source_at(raising)[0], raising.at[0].function) == (RAISES, "refund")
    assert "ended with KeyError" in raising.message
    stored = traces()[0].read_text()
    assert not any(private in stored for private in (SECRET, RAISES, str(Path(__file__).parent)))


async def test_the_exceptions_message_follows_the_content_level():
    async with dispatching(run, "refund", content="full"):
        pass
    assert [event.body["text"] for event in signals("task_failed")] == [repr(SECRET)]


async def test_a_cancelled_task_is_named_where_it_waited_and_keeps_its_message():
    async with dispatching(run, "lookup") as (_, [task]):
        task.cancel("mine")
        await settle()
        with pytest.raises(asyncio.CancelledError, match="mine"):
            await task
    assert "cancelled" in about("c1").message
    assert source_at(about("c1"))[0] == HANGS


async def test_a_task_that_returns_without_answering_is_named_at_its_return():
    async def forgetful(call):
        if call.name == "refund":
            return "nothing to do"
        return await run(call)

    async with dispatching(forgetful, "refund"):
        pass
    assert source_at(about("c1"))[0] == 'return "nothing to do"'
    assert "returned" in about("c1").message


async def test_the_waiting_place_is_known_when_the_model_goes_idle():
    config = CONFIG | {"thinking_config": {"thinking_level": "LOW"}}
    async with dispatching(run, "lookup", model=THINKING, config=config) as (session, _):
        await ask(session)
        await asyncio.sleep(0.05)
        while not findings("pending-call-at-idle"):
            await asyncio.sleep(0.01)
    assert source_at(findings("pending-call-at-idle")[0])[0] == HANGS


async def test_a_call_that_is_answered_leaves_no_task_signal():
    async def answer(call):
        await tracekit_session[0].send_tool_response(
            function_responses={
                "id": call.id,
                "name": call.name,
                "response": {"text": "x" * size.pop()},
            }
        )

    tracekit_session, size = [], [1, 20_000]
    async with recorded(calling("lookup", "lookup")) as session:
        tracekit_session.append(session)
        [message] = await take(session, 1)
        await asyncio.gather(*map(answer, message.tool_call.function_calls))
        await pass_time(session, 12)
    assert '"event":"task_' not in traces()[0].read_text()


@pytest.mark.parametrize(("tool", "line"), [("refund", RAISES), ("lookup", HANGS)])
async def test_a_worker_that_takes_calls_from_a_queue(tool, line):
    async def work():
        while True:
            await run(await queue.get())

    queue = asyncio.Queue()
    async with recorded(calling(tool)) as session:
        worker = asyncio.create_task(work())
        [message] = await take(session, 1)
        queue.put_nowait(message.tool_call.function_calls[0])
        with suppress(TimeoutError):
            async with asyncio.timeout(0.001):
                await take(session, 1)
        await settle()
    worker.cancel()
    await asyncio.gather(worker, return_exceptions=True)
    assert source_at(about("c1"))[0] == line


async def test_a_tool_awaited_by_the_receiver_whose_exception_leaves_connect():
    with pytest.raises(KeyError):
        async with recorded(calling("refund")) as session:
            async for message in session.receive():
                await run(message.tool_call.function_calls[0])
    [left] = findings("uncaught-exception")
    assert (left.severity, left.message.split()[0]) == ("info", "KeyError")
    assert [place.function for place in left.at][:2] == ["refund", "run"]
    assert source_at(about("c1"))[0] == RAISES
    assert "KeyError" in about("c1").message
    assert SECRET not in traces()[0].read_text()


async def test_a_task_that_fails_for_no_call_is_not_blamed_for_one():
    async def microphone():
        await broken.wait()
        raise OSError

    broken = asyncio.Event()
    async with recorded(calling("lookup")) as session:
        listening = asyncio.create_task(microphone())
        [message] = await take(session, 1)
        tool = asyncio.create_task(run(message.tool_call.function_calls[0]))
        broken.set()
        await asyncio.gather(listening, return_exceptions=True)
    tool.cancel()
    assert source_at(about("c1"))[0] == HANGS
    assert [source_at(one) for one in findings("uncaught-exception")] == [["raise OSError"]]


async def test_a_call_with_no_id_is_known_by_its_tool():
    async def script(peer):
        await peer.accept()
        await peer.send(messages.tool_call(None, "refund", {"invoice_id": SECRET}))

    async with recorded(script) as session:
        [message] = await take(session, 1)
        task = asyncio.create_task(run(message.tool_call.function_calls[0]))
        await asyncio.gather(task, return_exceptions=True)
    assert source_at(about("refund"))[0] == RAISES


async def test_an_adapter_says_which_task_runs_a_tool_and_what_it_raised():
    async def framework(call):
        adapters.tool_task(conversation, call.id, function=TOOLS[call.name])
        try:
            await asyncio.create_task(run(call))
        except KeyError as error:
            adapters.tool_raised(conversation, call.id, error)

    conversation = adapters.begin({"room": "r1"})
    async with dispatching(framework, "lookup", "refund"):
        pass
    adapters.finish(conversation)
    assert source_at(about("c1"))[0] == HANGS
    [raised] = findings("uncaught-exception")
    assert (raised.severity, source_at(raised)[0]) == ("warning", RAISES)
    assert "refund c2 raised KeyError" in raised.message
    assert tracekit.recording().trace_id is None


def loops():
    with suppress(ImportError):
        import uvloop

        yield uvloop.new_event_loop
    yield asyncio.new_event_loop


@pytest.mark.parametrize("new_loop", list(loops()))
def test_the_apps_task_factory_and_exception_handler_work_as_before(new_loop):
    def factory(loop, coroutine, **options):
        made.append(getattr(coroutine, "__name__", None))
        return asyncio.Task(coroutine, loop=loop, **options)

    async def app():
        loop = asyncio.get_running_loop()
        loop.set_exception_handler(lambda _, context: handled.append(context["message"]))
        async with recorded(calling("refund")) as session:
            loop.set_task_factory(factory)
            [message] = await take(session, 1)
            asyncio.create_task(run(message.tool_call.function_calls[0]))  # noqa: RUF006
            await settle()
            assert handled == ["Task exception was never retrieved"]
            assert loop.get_task_factory() is factory
        assert "create_task" not in vars(loop)
        assert "cb=[ToolTasks" not in repr(asyncio.current_task())

    made, handled = [], []
    gc.disable()  # the log must not have to wait for a collection
    try:
        with asyncio.Runner(loop_factory=new_loop) as runner:
            runner.run(app())
    finally:
        gc.enable()
    assert "run" in made
    assert source_at(about("c1"))[0] == RAISES


async def retries_in_a_child(call):
    with suppress(KeyError):
        await asyncio.create_task(run(call))
    await lookup(**call.args)


async def logs_and_retries(call):
    try:
        await run(call)
    except KeyError:
        logging.getLogger("shop").warning("trying again")
    await lookup(**call.args)


async def waits_for_a_child_that_died(call):
    child, result = asyncio.create_task(run(call)), asyncio.Queue()
    try:
        await result.get()
    finally:
        child.exception()


@pytest.mark.parametrize(
    ("start", "line"),
    [(retries_in_a_child, HANGS), (logs_and_retries, HANGS), (waits_for_a_child_that_died, RAISES)],
)
async def test_an_exception_is_the_cause_only_if_the_tool_did_not_go_on(start, line):
    async with dispatching(start, "refund"):
        pass
    assert source_at(about("c1"))[0] == line


async def test_one_task_for_all_of_a_frames_calls_leaves_them_all_unanswered():
    async def run_all(tool_call):
        for call in tool_call.function_calls:
            await run(call)

    async with recorded(calling("refund", "lookup")) as session:
        [message] = await take(session, 1)
        await asyncio.gather(run_all(message.tool_call), return_exceptions=True)
    assert [source_at(about(call))[0] for call in ("c1", "c2")] == [RAISES, RAISES]


@pytest.mark.skipif(not hasattr(asyncio, "eager_task_factory"), reason="Python 3.12 added them")
async def test_an_eager_task_that_fails_at_once():
    async def at_once(call):
        raise LookupError

    async with recorded(calling("refund")) as session:
        asyncio.get_running_loop().set_task_factory(asyncio.eager_task_factory)
        [message] = await take(session, 1)
        task = asyncio.create_task(at_once(message.tool_call.function_calls[0]))
    assert isinstance(task.exception(), LookupError)
    assert source_at(about("c1"))[0] == "raise LookupError"


async def test_nothing_of_the_app_is_kept_alive_after_its_call():
    class Agent:
        async def talk(self):
            async with recorded(calling("lookup")) as session:
                tracekit.recording().watch(busy=lambda: self.receiver.done())
                self.receiver = asyncio.create_task(self.receive(session))
                await self.receiver

        async def receive(self, session):
            await take(session, 1)

    agent = Agent()
    await asyncio.create_task(agent.talk())
    await settle()
    gone, agent = weakref.ref(agent), None
    assert gone() is None
