// The console's start: signs in, and then shows the page that the address names.

import type { Tenant } from "schemas";
import { get } from "./api/client";
import { currentKey, signOut } from "./api/key";
import { hostsPage } from "./pages/hosts";
import { sandboxesPage } from "./pages/sandboxes";
import { secretsPage } from "./pages/secrets";
import { signInByLink, signInPage } from "./pages/sign_in";
import { snapshotsPage } from "./pages/snapshots";
import { templatesPage } from "./pages/templates";
import { usagePage } from "./pages/usage";
import { sandboxPage } from "./sandbox/page";
import { button } from "./ui/controls";
import { type Child, fill, h } from "./ui/dom";
import { icon, type IconName } from "./ui/icons";
import { empty, toastFailure, toasts } from "./ui/notice";

/** A page's work ends with its signal. */
const SECTIONS: { name: IconName; title: string; page: (signal: AbortSignal) => Child[] }[] = [
  { name: "sandboxes", title: "Sandboxes", page: sandboxesPage },
  { name: "snapshots", title: "Snapshots", page: snapshotsPage },
  { name: "templates", title: "Templates", page: templatesPage },
  { name: "secrets", title: "Secrets", page: secretsPage },
  { name: "usage", title: "Usage", page: usagePage },
  { name: "hosts", title: "Hosts", page: hostsPage },
];

/** The ID goes into the paths of calls, so a link must not be able to put anything else there. */
const SANDBOX_ID = /^sbx_[0-9a-f-]+$/;

function pageOf(name: string, id: string, signal: AbortSignal): Child[] {
  const section = SECTIONS.find((section) => section.name === name);
  if (section && !id) return section.page(signal);
  if (name === "sandboxes" && SANDBOX_ID.test(id)) return sandboxPage(id, signal);
  return [empty("There is no such page", h("a", { href: "#/sandboxes" }, "Go to the sandboxes"))];
}

function sidebar(links: HTMLElement[]): HTMLElement {
  const tenant = h("strong", "");
  get<Tenant>("/tenant").then(({ name }) => fill(tenant, name), toastFailure);
  return h(
    "aside",
    "",
    h("div", "brand", icon("berth"), "Berth"),
    h("nav", { "aria-label": "Sections" }, ...links),
    h("footer", "", h("div", "", h("small", "", "Tenant"), tenant), button("Sign out", signOut, "quiet")),
  );
}

function showConsole(): void {
  const links = SECTIONS.map(({ name, title }) => h("a", { href: `#/${name}` }, icon(name), title));
  const main = h("main", { tabindex: -1 });
  let shown = { place: "", life: new AbortController() };

  function navigate(): void {
    const [, section, id = ""] = location.hash.split("/");
    const name = section || "sandboxes";
    document.querySelector("dialog")?.close();
    if (shown.place === `${name}/${id}`) return;
    shown.life.abort();
    shown = { place: `${name}/${id}`, life: new AbortController() };

    document.title = `${SECTIONS.find((section) => section.name === name)?.title ?? "Not found"} · Berth`;
    for (const link of links) link.setAttribute("aria-current", link.hash === `#/${name}` ? "page" : "false");
    fill(main, ...pageOf(name, id, shown.life.signal));
    main.focus({ preventScroll: true });
    scrollTo(0, 0);
  }

  fill(document.body, sidebar(links), main, toasts);
  addEventListener("hashchange", navigate);
  navigate();
}

async function start(): Promise<void> {
  const problem = await signInByLink();
  if (!currentKey()) return fill(document.body, signInPage(problem));
  showConsole();
  if (problem) toastFailure(problem);
}

// A link that is pasted into a tab that has the console changes only the fragment, which loads nothing.
addEventListener("hashchange", () => location.hash.startsWith("#code=") && location.reload());
start();
