"""A session as the contents of its file, and back."""

import os
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tseetc.errors import InputError
from tseetc.io.session_file import SavedSession, damaged
from tseetc.model.history import History
from tseetc.model.settings import Model
from tseetc.online.agent_settings import describe_agent, from_format_1, rebuild_agent
from tseetc.online.live import News, learning_agent
from tseetc.online.model_settings import is_saved_as
from tseetc.online.pacing import Pacing
from tseetc.online.setup import Setup
from tseetc.online.snapshot import restore_mind, take_snapshot
from tseetc.online.timeline import Timeline


def as_saved(timeline: Timeline, available: NDArray[np.bool_]) -> SavedSession:
    live, setup = timeline.live, timeline.setup
    snapshot, arrays = (
        (None, b"") if setup.rewards.model.needs_scale else take_snapshot(live.mind, live.task.model)
    )
    seen = list(map(setup.rewards.signed, live.record.histories))
    header = setup.header() | {
        "available": available.tolist(),
        "agent": describe_agent(timeline.agent),
        "step": live.time,
        "told": list(live.news.told.items()),
        "seen": list(live.news.seen.items()),
        "all_seen": live.task.seen,
        "starts": [int(each.arm_starts[0]) for each in seen] if setup.late_entry else None,
        "pacing": [timeline.pacing.side, timeline.pacing.leap],
        "behind": live.behind,
        "snapshot": snapshot,
    }
    pulls = [(history.times, history.outcomes, history.was_pulled) for history in seen]
    return SavedSession(header, pulls, arrays)


def from_saved(
    saved: SavedSession, path: str | os.PathLike[str], agent: Any, model: Model | None
) -> tuple[Timeline, NDArray[np.bool_]]:
    """The timeline and the available arms, with the saved agent and model unless others are given."""
    header, pulls, arrays = saved
    try:
        setup = Setup.from_header(dict(header), model)
        starts = [
            None if each is None else np.array([each])
            for each in header.get("starts") or [None] * len(setup.arms)
        ]
        past = [
            setup.rewards.signed(
                History.of(times, outcomes, None if pulled.all() else pulled, True)._replace(starts=start)
            )
            for (times, outcomes, pulled), start in zip(pulls, starts, strict=True)
        ]
        available = np.array(header["available"], bool)
        pacing = Pacing(setup.clock, *header.get("pacing", ()))
        news, step = News(dict(header["told"]), dict(header.get("seen", ()))), header["step"]
        saved_agent = from_format_1(header["agent"]) if header["format_version"] == 1 else header["agent"]
    except InputError:
        raise
    except (KeyError, TypeError, ValueError) as error:
        raise damaged(path) from error
    agent = learning_agent(rebuild_agent(saved_agent, path) if agent is None else agent)
    # A program of the same name may have been edited, so its posteriors are learnt again.
    is_same = describe_agent(agent) == saved_agent and is_saved_as(setup.rewards.model, header["model"])
    task = setup.task(header.get("all_seen", False))
    mind = restore_mind(header.get("snapshot"), arrays, agent, task) if is_same else None
    timeline = Timeline(setup, agent)
    timeline.pacing = pacing
    timeline.start(setup, past, step, mind, task.seen)
    timeline.live.news = news
    if mind is not None:
        timeline.live.behind = header["behind"]
    return timeline, available
