// The address always holds the filters, so that it can be shared and reloaded, and Back undoes one.

import { refreshIn } from "./live.js";

// typing is set while keystrokes go on refining the history's newest entry.
let typing = false;

function filter(event) {
  event.preventDefault();
  // Not form.action: a field named "action" hides it, as any field hides the property of its name.
  const url = new URL(location.pathname, location.origin);
  url.search = new URLSearchParams([...new FormData(event.target.closest("form"))].filter(([, value]) => value));
  const typed = event.target.matches("input");
  if (url.search !== location.search) {
    history[typed && typing ? "replaceState" : "pushState"](null, "", url);
    typing = typed;
  }
  if (!typed) typing = false;
  refreshIn(150);
}

document.addEventListener("input", filter);
document.addEventListener("submit", filter);
document.addEventListener("focusout", () => (typing = false));
addEventListener("popstate", () => {
  typing = false;
  // An update leaves alone the field that has the focus, so set them all here.
  const wanted = new URLSearchParams(location.search);
  for (const field of document.querySelectorAll("#filters [name]")) field.value = wanted.get(field.name) ?? "";
  refreshIn(0);
});
document.addEventListener("keydown", (event) => {
  const search = document.querySelector("input[type=search]");
  if (event.key !== "/" || !search || event.target.matches("input, select")) return;
  event.preventDefault();
  search.select();
  search.focus();
});
