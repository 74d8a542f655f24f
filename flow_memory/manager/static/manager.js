// Conveniences only: every page works without this file.
const root = document.documentElement;

addEventListener("DOMContentLoaded", () => {
  const toggle = document.getElementById("theme");
  toggle?.removeAttribute("hidden");
  toggle?.addEventListener("click", () => {
    const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
    root.dataset.theme = (root.dataset.theme ?? system) === "dark" ? "light" : "dark";
    if (root.dataset.theme === system) localStorage.removeItem("theme");
    else localStorage.setItem("theme", root.dataset.theme);
  });
  for (const time of document.querySelectorAll("time")) time.title = new Date(time.dateTime).toLocaleString();
  document.querySelector("form[data-sends-itself] button")?.click();
});

addEventListener("keydown", (event) => {
  const modified = event.ctrlKey || event.metaKey;
  const search = document.querySelector("input[type=search]");
  if (event.key === "/" && search && !modified && !event.target.matches("input, textarea, select")) {
    event.preventDefault();
    search.select();
  } else if (event.key === "Enter" && modified && event.target.matches("textarea")) {
    event.target.form.querySelector("button")?.click();
  }
});

// A second click while the first is under way would come back as a conflict, or ask a model twice.
addEventListener("submit", (event) => {
  const { target: form, submitter } = event;
  if (form.method !== "post") return;
  if (form.ariaBusy) return event.preventDefault();
  const label = submitter?.dataset.busy && submitter.textContent;
  form.ariaBusy = "true";
  if (label) submitter.textContent = submitter.dataset.busy;
  const reset = () => {
    form.ariaBusy = null;
    if (label) submitter.textContent = label;
  };
  addEventListener("pageshow", reset, { once: true });
  form.addEventListener("input", reset, { once: true });
});

// Set the theme before the first paint, so that the other theme does not flash.
if (localStorage.getItem("theme")) root.dataset.theme = localStorage.getItem("theme");
