// The frame around every page, and which page an address shows.

import { get, may, pace, poll, signIn, signOut, signedIn } from "./api.js";
import { action, empty, field, fill, h } from "./dom.js";
import { inboxPage } from "./inbox.js";
import { runPage } from "./run/page.js";
import { runsPage } from "./runs.js";
import { workflowsPage } from "./workflows.js";

const app = document.getElementById("app");
const main = h("main", { tabindex: -1 });
const brand = () => [h("img", { src: "console/icon.svg", alt: "", width: 26, height: 26 }), h("span", "Slackwater")];
const hasInbox = () => may("read") || may("answer");
let frame = new AbortController();
let page = new AbortController();

function signInPage() {
  const token = h("input", { type: "password", name: "token", autocomplete: "off", required: true, placeholder: "sw_…" });
  const fault = h("p.fault", { role: "alert" });
  const onsubmit = action(() => signIn(token.value.trim()), (error) => fill(fault, error.message));
  const hint = h("p.quiet", "Make one with ", h("code", "slackwater token create NAME --allow RIGHT,…"));
  const form = h("form.card", { onsubmit }, h("h1.brand", brand()), field("API token", token), fault, h("button.primary", "Sign in"), hint);
  fill(app, h("main.sign-in", form));
  token.focus();
}

function switchTheme() {
  const dark = getComputedStyle(document.documentElement).colorScheme === "dark";
  document.documentElement.dataset.theme = localStorage.theme = dark ? "light" : "dark";
}

function showFrame() {
  frame.abort();
  page.abort();
  frame = new AbortController();
  if (!signedIn()) return signInPage();
  const open = h("span.count");
  const links = [may("read") && ["runs", "Runs"], hasInbox() && ["inbox", "Inbox", open], ["workflows", "Workflows"]];
  const bar = h("header.bar",
    h("a.brand", { href: "#/", "aria-label": "Slackwater" }, brand()),
    h("nav", links.filter(Boolean).map(([name, ...label]) => h("a", { href: `#/${name}` }, label))),
    h("span.who", signedIn().name),
    h("button.plain", { onclick: switchTheme, "aria-label": "Switch between light and dark", title: "Light or dark" }, h("span.moon")),
    h("button.plain", { onclick: action(signOut) }, "Sign out"));
  fill(app, bar, main);
  showPage();
  if (hasInbox()) poll(frame.signal, () => countQuestions(open));
}

async function countQuestions(into) {
  const { runs, cursor } = await get("questions", {}, frame.signal);
  const total = runs.reduce((sum, run) => sum + run.open, 0);
  fill(into, total > 0 && `${total}${cursor ? "+" : ""}`);
  return pace(15_000);
}

function showPage() {
  if (!signedIn()) return;
  page.abort();
  page = new AbortController();
  const [path, search] = location.hash.slice(2).split("?");
  const [given, id] = path.split("/");
  const section = given || (may("read") ? "runs" : hasInbox() ? "inbox" : "workflows");
  const show = id ? runPage : new Map([["runs", runsPage], ["inbox", inboxPage], ["workflows", workflowsPage]]).get(section);
  for (const link of app.querySelectorAll(".bar nav a")) link.ariaCurrent = link.hash === `#/${section}` ? "page" : null;
  document.title = `${id ?? section[0].toUpperCase() + section.slice(1)} · Slackwater`;
  const known = show && (!id || (section === "runs" && /^\w[\w.-]*$/.test(id)));
  fill(main, known ? show({ id, query: new URLSearchParams(search), signal: page.signal }) : empty("There is no such page."));
  main.focus({ preventScroll: true });
  scrollTo(0, 0);
}

if (localStorage.theme) document.documentElement.dataset.theme = localStorage.theme;
addEventListener("sign-in", showFrame);
addEventListener("hashchange", showPage);
showFrame();
