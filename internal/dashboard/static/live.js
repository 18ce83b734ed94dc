// Keeps the page current by fetching it again and patching what differs. The
// server renders and escapes everything; this file never builds markup.

const interval = 2000;
const main = document.getElementById("main");
const indicator = document.getElementById("live");
let paused = false;
let timer;
let inFlight;

function show(state, label) {
  indicator.dataset.state = state;
  if (indicator.textContent !== label) indicator.textContent = label;
}

async function refresh() {
  clearTimeout(timer);
  inFlight?.abort();
  const { signal } = (inFlight = new AbortController());
  try {
    const response = await fetch(location.href, { signal: AbortSignal.any([signal, AbortSignal.timeout(15000)]) });
    const page = new DOMParser().parseFromString(await response.text(), "text/html");
    if (response.ok) {
      patchChildren(main, page.getElementById("main"));
      show(paused ? "paused" : "live", paused ? "Paused" : "Live");
    } else {
      show("stale", response.status === 404 ? "Expired" : `Stale: ${response.status}`);
    }
  } catch {
    if (signal.aborted) return;
    show("stale", "Offline");
  }
  if (!paused && !document.hidden) timer = setTimeout(refresh, interval);
}

// Nodes that stay are left in place, which keeps focus, selection and scrolling.
function patchChildren(parent, wanted) {
  let cursor = parent.firstChild;
  const removeUpTo = (end) => {
    while (cursor !== end) {
      const gone = cursor;
      cursor = cursor.nextSibling;
      gone.remove();
    }
  };
  for (const child of [...wanted.childNodes]) {
    let match = cursor;
    while (child.id && match && match.id !== child.id) match = match.nextSibling;
    if (!match || match.nodeName !== child.nodeName || match.id !== child.id) {
      parent.insertBefore(child, cursor);
      continue;
    }
    removeUpTo(match);
    patch(match, child);
    cursor = match.nextSibling;
  }
  removeUpTo(null);
}

function patch(node, wanted) {
  if (node.isEqualNode(wanted)) return;
  if (node.nodeType !== Node.ELEMENT_NODE) {
    node.nodeValue = wanted.nodeValue;
    return;
  }
  // What the reader is typing, choosing or has unfolded is theirs.
  if (node.matches("input:focus, select:focus, .copy")) return;
  for (const name of new Set([...node.getAttributeNames(), ...wanted.getAttributeNames()])) {
    if (name === "open") continue;
    if (wanted.hasAttribute(name)) node.setAttribute(name, wanted.getAttribute(name));
    else node.removeAttribute(name);
  }
  patchChildren(node, wanted);
  if (node.matches("select")) node.value = node.querySelector("[selected]")?.value ?? "";
}

// The address always holds the filters, so that it can be shared and reloaded.
function filter(event) {
  event.preventDefault();
  const form = event.target.closest("form");
  const url = new URL(form.action);
  url.search = new URLSearchParams([...new FormData(form)].filter(([, value]) => value));
  history.replaceState(null, "", url);
  inFlight?.abort();
  clearTimeout(timer);
  timer = setTimeout(refresh, 150);
}

async function copy(button) {
  const code = button.parentElement.querySelector("code");
  try {
    await navigator.clipboard.writeText(code.textContent);
    button.textContent = "Copied";
  } catch {
    // Browsers offer no clipboard to plain HTTP, except on localhost.
    getSelection().selectAllChildren(code);
    button.textContent = "Selected";
  }
  setTimeout(() => (button.textContent = "Copy"), 1500);
}

main.addEventListener("input", filter);
main.addEventListener("submit", filter);
main.addEventListener("click", ({ target }) => target.matches(".copy") && copy(target));
indicator.addEventListener("click", () => {
  paused = !paused;
  refresh();
});
document.addEventListener("visibilitychange", () => !document.hidden && !paused && refresh());
document.addEventListener("keydown", (event) => {
  const search = main.querySelector("input[type=search]");
  if (event.key !== "/" || !search || event.target.matches("input, select")) return;
  event.preventDefault();
  search.select();
  search.focus();
});
timer = setTimeout(refresh, interval);
