// Runs before the first paint, so that a chosen theme never flashes.
{
  const root = document.documentElement;
  root.classList.add("js");
  root.dataset.theme = localStorage.getItem("theme") ?? "";

  document.addEventListener("click", (event) => {
    if (!event.target.closest("#theme")) return;
    const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
    const next = (root.dataset.theme || system) === "dark" ? "light" : "dark";
    // Choosing the system's theme goes back to following it.
    root.dataset.theme = next === system ? "" : next;
    localStorage.setItem("theme", root.dataset.theme);
  });
}
