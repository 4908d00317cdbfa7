// Every page works without this. It refreshes, suggests names, and lets "/" reach the search.

const RETRY_MILLIS = 5000;

/** Puts in the new content of a part, and keeps the keyboard's place in it. */
function replace(part, fresh) {
  if (!fresh || part.innerHTML === fresh.innerHTML) return;
  const selection = getSelection();
  if (!selection.isCollapsed && part.contains(selection.anchorNode)) return;
  const stops = () => [...part.querySelectorAll("a, button")];
  const name = (stop) => stop.getAttribute("href") ?? stop.value;
  const focused = stops().find((stop) => stop === document.activeElement);
  part.replaceChildren(...fresh.childNodes);
  const same = focused && stops().find((stop) => name(stop) === name(focused));
  same?.focus({ preventScroll: true });
}

/** Returns how long to wait before the next time, or nothing if the page is final. */
async function refresh() {
  const response = await fetch(location.href);
  if (!response.ok) throw new Error(response.statusText);
  const fresh = new DOMParser().parseFromString(await response.text(), "text/html");
  for (const part of document.querySelectorAll("[data-live]")) {
    replace(part, fresh.getElementById(part.id));
  }
  return Number(fresh.body.dataset.refresh);
}

async function keepFresh() {
  let millis = Number(document.body.dataset.refresh);
  while (millis) {
    await new Promise((done) => setTimeout(done, millis));
    // A tab in the background costs the controller nothing.
    if (document.hidden) {
      await new Promise((done) => document.addEventListener("visibilitychange", done, { once: true }));
    }
    const lost = document.getElementById("lost");
    try {
      millis = await refresh();
      lost.hidden = true;
    } catch {
      millis = RETRY_MILLIS;
      lost.hidden = false;
    }
  }
}

/** Suggests an ending for the last name of a list with commas. */
async function suggest(input) {
  const typed = input.value;
  const start = typed.match(/^.*,\s*/)?.[0] ?? "";
  const scope = input.form.elements.scope?.value;
  const kind = { scope: scope === "user" ? "who" : scope, grantee: scope }[input.dataset.offers];
  const query = new URLSearchParams({ kind: kind ?? input.dataset.offers, q: typed.slice(start.length) });
  // It fails as the page is left, or once the server has stopped.
  const names = await fetch(`offers?${query}`).then((response) => response.json()).catch(() => []);
  if (input.value === typed) input.list.replaceChildren(...names.map((name) => new Option("", start + name)));
}

for (const input of document.querySelectorAll("[data-offers]")) {
  for (const event of ["focus", "input"]) input.addEventListener(event, () => suggest(input));
}

document.addEventListener("keydown", (event) => {
  const search = document.getElementById("q");
  if (event.key === "/" && search && !event.target.matches("input, textarea, select")) {
    event.preventDefault();
    search.select();
    search.focus();
  }
});

keepFresh();
