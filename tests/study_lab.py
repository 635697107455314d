"""Systems whose replies a test controls, and raters who use the real routes."""

import threading

from starlette.testclient import TestClient

from luster.arena.arena import Arena
from luster.arena.loading import Loader
from luster.feedback import open_store
from luster.study import design
from luster.study.settings import Settings
from luster.types import GREEDY, Act, LusterError, Turn, Update
from luster.ui.guard import Guard
from luster.ui.owner import Owner
from luster.ui.site import _open_app


class Fake:
    """A system and its recipe. Its name, version and state say "hush", which must not reach a rater."""

    kind = "fake"

    def __init__(self, name, word):
        self.name, self.word, self.version = name, word, "hush1"
        self.heard, self.may_finish = [], threading.Event()
        self.may_finish.set()

    def identity(self):
        return f"{self.name}@{self.version}"

    def ready(self):
        return True

    def load(self):
        return self

    def respond(self, conversations, sampling=GREEDY, seed=0):
        for position, conversation in enumerate(conversations):
            self.heard.append(said := conversation.messages[-1].content)
            self.may_finish.wait()
            if said == "crash" and self.word == "Sure":
                raise LusterError(f"{self.name} is broken.")
            response = "Same." if said == "same" else f"{self.word}: {said}"
            state, acts = {"hotel": {"name": "hushed"}}, (Act("request", "hotel", "area"),)
            turn = Turn("excited", "hotel", state, None, acts, response=response, checkpoint=self.identity())
            yield Update(position, turn, done=True)


class Lab:
    def __init__(self, systems):
        self.systems, self.store = systems, open_store()
        self.restart()

    def restart(self):
        self.arena, owner = Arena(open_store(), Loader()), Owner(private=False)
        self.site = Guard(_open_app(self.arena, owner), None, owner, "")

    def open(self, name="pilot", **changes):
        base = {"raters": 2, "comparisons": 1, "goals": 2, "min_messages": 1}
        if changes.get("mode") != "annotation":
            base["systems"] = ["hush-one", "hush-two"]
        design.create(self.store, Settings(name=name, **base | changes))
        self.study = design.open_study(self.store, name)

    def rater(self, participant="", begin=True):
        rater = Rater(self, participant)
        if begin:
            rater.post("consent")
            rater.post("start")
        return rater

    def sql(self, query, *parameters):
        with self.store.connections.writing() as db:
            return db.execute(query, parameters).fetchall()


class Rater:
    def __init__(self, lab, participant):
        self.lab, self.path, self.query = lab, lab.study.path, {"PROLIFIC_PID": participant}
        self.cookies, self.traffic = None, []
        self.page = self.request("GET", "").text

    def request(self, method, action, params=(), **options):
        client = TestClient(self.lab.site, cookies=self.cookies)
        response = client.request(method, self.path + action, params=self.query | dict(params), **options)
        self.cookies = client.cookies
        self.traffic.append(f"{response.headers} {response.text}")
        return response

    def look(self, wait=True):
        self.state = self.request("GET", "/state", {"wait": wait}).json()
        return self.state

    def post(self, action, **body):
        response = self.request("POST", f"/{action}", json=body)
        if response.status_code != 200:
            raise LusterError(response.json()["problem"])
        self.state = response.json()
        return self.state

    def say(self, text, to="both", wait=True):
        self.post("message", step=self.state["step"], sent=self.state["sent"], text=text, to=to)
        return self.look(wait)

    def answers(self, **chosen):
        return {x["name"]: x["options"][0] for x in self.state["questions"] if x["options"]} | chosen

    def finish(self, **chosen):
        if self.state["stage"] == "chat" and not self.state["can_finish"]:
            self.say("hello")
        return self.post("answers", step=self.state["step"], answers=self.answers(**chosen))
