// Keeps the page current by fetching it again, and says so whenever it is not.

import { patch } from "./patch.js";

const interval = 2000;
const patience = 8000;
const indicator = document.getElementById("live");
const banner = document.getElementById("connection");
let paused = false;
// failure is why the last update did not arrive: a word for the indicator, and a sentence.
let failure;
let updatedAt = new Date();
let timer;
let inFlight;

function setText(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

function show() {
  const label = failure?.label ?? (paused ? "Paused" : document.getElementById("problems").dataset.indicator);
  setText(indicator, label);
  indicator.dataset.state = failure ? "stale" : label.toLowerCase();
  indicator.title = failure ? "Try again now" : paused ? "Resume updates" : "Pause updates";

  const age = `This page is from ${updatedAt.toLocaleTimeString()}`;
  banner.hidden = !failure && !paused;
  banner.className = failure ? "alert failed" : "alert held";
  setText(banner, failure ? `${failure.text} ${age}, and may no longer be true. Trying again.` : paused ? `Updates are paused. ${age}.` : "");
  document.body.classList.toggle("stale", !!failure);
}

async function load(signal) {
  const response = await fetch(location.href, { signal: AbortSignal.any([signal, AbortSignal.timeout(patience)]) });
  return { response, page: new DOMParser().parseFromString(await response.text(), "text/html") };
}

// apply returns a failure, or nothing.
function apply({ response, page }) {
  if (!response) return { label: "Offline", text: "Offline: gpol-reaper does not answer." };
  // Neither a proxy's page nor the one that turns a stranger away has the problems.
  const ours = page.getElementById("problems");
  // What was shown is worth more than an error, unless that is "Loading", which has the server's health.
  const replaces = response.ok || response.status === 503 || document.getElementById("refusal");
  if (ours) patch(document.getElementById("problems"), ours);
  if (ours && replaces) {
    patch(document.getElementById("main"), page.getElementById("main"));
    document.title = page.title;
    updatedAt = new Date();
  } else if (ours && response.status === 404) {
    return { label: "Expired", text: "This record has expired, or was deleted." };
  } else if (response.status === 401 || response.status === 403 || (response.redirected && !ours)) {
    // A proxy may send a reader whose session has ended to its login page.
    const why = page.getElementById("refusal")?.textContent ?? "Sign in again.";
    return { label: "No access", text: `Access was lost. ${why}` };
  } else if (page.getElementById("refusal")) {
    return { label: "Error", text: page.getElementById("refusal").textContent };
  } else {
    return { label: "Offline", text: `The request for this page got another answer, with status ${response.status}.` };
  }
}

async function refresh() {
  const { signal } = (inFlight = new AbortController());
  const answer = await load(signal).catch(() => ({}));
  if (signal.aborted) return;
  failure = { label: "Stale", text: "The page could not be updated." };
  try {
    failure = apply(answer);
  } finally {
    // A failure ends a pause, or the page would stay offline.
    if (failure) paused = false;
    show();
    if (!paused && !document.hidden) refreshIn(interval);
  }
}

function stop() {
  inFlight?.abort();
  clearTimeout(timer);
}

export function refreshIn(milliseconds) {
  stop();
  timer = setTimeout(refresh, milliseconds);
}

indicator.addEventListener("click", () => {
  paused = !paused && !failure;
  if (paused) stop();
  else refreshIn(0);
  show();
});
document.addEventListener("visibilitychange", () => !document.hidden && !paused && refreshIn(0));
refreshIn(interval);
