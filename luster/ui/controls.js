// Runs once for each server-drawn panel of the chat pages.
element.addEventListener("click", ({ target }) => {
  // After a vote the next thing is to write. On a phone that would throw up the keyboard.
  if (target.closest(".vote button") && matchMedia("(pointer: fine)").matches) {
    document.querySelector("#message textarea").focus();
  }
});

// On a phone the internals would push one of the two replies off the screen, so there they start hidden.
const internals = element.querySelector("#show-internals");
if (internals) {
  internals.checked = JSON.parse(localStorage.getItem("internals")) ?? innerWidth > 700;
  internals.addEventListener("change", () => localStorage.setItem("internals", internals.checked));
}

let shown = {};
watch("value", () => {
  const transcript = element.querySelector(".transcript[data-chat]");
  if (!transcript) return;
  const { chat, messages } = transcript.dataset;
  if (chat !== shown.chat || messages !== shown.messages) {
    transcript.scrollTop = 0; // its newest end: the flow is reversed
  }
  if (chat !== shown.chat) {
    document.querySelector("#aside").scrollTop = 0;
    const address = new URL(location);
    for (const side of "ab") address.searchParams.delete(side);
    address.searchParams.set("chat", chat);
    history.replaceState(null, "", address);
  }
  shown = { chat, messages };
});
