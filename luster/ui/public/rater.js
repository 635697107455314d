// The server draws every screen. This sends the forms, and keeps what is typed until the server has saved it.

const [screen, trouble, news] = ["screen", "trouble", "news"].map((id) => document.getElementById(id));
const main = () => screen.querySelector("main");
const pause = (seconds) => new Promise((resume) => setTimeout(resume, seconds * 1000));
const fields = () => [...screen.querySelectorAll("input:not([type=hidden]), select, textarea")];
const draftKey = () => `${location.pathname} ${main().dataset.view}`;
let sending = false;
let watching = false;

function complain(text) {
  trouble.textContent = text;
  trouble.hidden = !text;
}

const readDraft = () => JSON.parse(sessionStorage.getItem(draftKey()) ?? "{}");
const saveDraft = (changes) => sessionStorage.setItem(draftKey(), JSON.stringify({ ...readDraft(), ...changes }));

function restoreDraft() {
  const draft = readDraft();
  for (const field of fields().filter(({ name }) => name in draft)) {
    if (field.type === "radio") field.checked = field.value === draft[field.name];
    else field.value = draft[field.name];
  }
  for (const details of screen.querySelectorAll("details")) details.open = draft[`#${details.id}`] ?? details.open;
}

// The server takes any request twice without harm, so one that got no answer is simply sent again.
async function request(action, body) {
  const query = new URLSearchParams(location.search);
  if (!body && main().hasAttribute("data-waiting")) query.set("wait", "1");
  const post = body && { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
  for (;;) {
    try {
      const response = await fetch(`${location.pathname}/${action}?${query}`, { ...post, signal: AbortSignal.timeout(60_000) });
      if (response.status === 413) return { problem: "That is too much text to send at once. Please shorten it." };
      return await response.json();
    } catch {
      complain(`The connection is lost${body ? ", so this is not saved yet" : ""}. Trying again…`);
      await pause(2);
    }
  }
}

function draw(state) {
  const [view, focused] = [main().dataset.view, document.activeElement];
  screen.innerHTML = state.html;
  restoreDraft();
  if (main().dataset.view !== view) {
    screen.querySelector("h1").focus();
    scrollTo(0, 0);
    return;
  }
  const same = fields().find(({ name, value }) => name === focused.name && value === focused.value);
  (same ?? screen.querySelector("[data-next]"))?.focus({ preventScroll: true });
  const last = screen.querySelector(".round:last-child");
  if (state.stage !== "chat" || !last) return;
  last.scrollIntoView({ block: "nearest" });
  news.textContent = last.innerText;
}

async function watch() {
  if (watching) return;
  watching = true;
  while (main().hasAttribute("data-waiting")) {
    const state = await request("state");
    complain(state.problem ?? "");
    if (state.problem) await pause(3);
    else if (!state.waiting) draw(state);
  }
  watching = false;
}

function bodyOf(form, submitter) {
  const values = Object.fromEntries(new FormData(form, submitter));
  if (form.dataset.to !== "answers") return values;
  // Unchanged corrections are left out, or a long conversation would not fit in a request.
  for (const area of screen.querySelectorAll("textarea")) if (area.value === area.defaultValue) delete values[area.name];
  return { step: form.dataset.step, answers: values };
}

screen.addEventListener("submit", async (event) => {
  event.preventDefault();
  if (sending) return;
  sending = true;
  screen.ariaBusy = true;
  const [action, body] = [event.target.dataset.to, bodyOf(event.target, event.submitter)];
  const state = await request(action, body);
  if (state.problem) {
    const now = await request("state"); // another tab may have moved on
    if (!now.problem) draw(now);
  } else {
    // Whatever was typed while the message was on its way is kept.
    if (action === "message") saveDraft({ text: screen.querySelector("#text").value.replace(body.text, "") });
    if (action === "answers") sessionStorage.removeItem(draftKey());
    draw(state);
  }
  complain(state.problem ?? "");
  sending = screen.ariaBusy = false;
  watch();
});
screen.addEventListener("input", ({ target }) => {
  if (!sending && !watching) complain("");
  if (target.name !== "code") saveDraft({ [target.name]: target.value });
});
screen.addEventListener("click", ({ target }) => {
  const details = target.closest("summary")?.parentElement;
  if (details) saveDraft({ [`#${details.id}`]: !details.open });
});

restoreDraft();
watch();
