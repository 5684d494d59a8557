// The file browser.

import type { File as Entry, FileEntry, FileList } from "schemas";
import { call, send } from "../api/client";
import { button, cardHead, row, when, whileBusy } from "../ui/controls";
import { ask } from "../ui/dialog";
import { type Child, fill, h } from "../ui/dom";
import { size } from "../ui/format";
import { icon } from "../ui/icons";
import { later } from "../ui/live";
import { empty } from "../ui/notice";
import { table } from "../ui/table";
import { CONTENT_MAX_BYTES, readText, sourceBlock, sourceText } from "./content";

const ENTRIES_STEP = 200;

interface Browser {
  base: string;
  open: (path: string) => void;
}

function parentOf(path: string): string {
  return path.slice(0, path.lastIndexOf("/")) || "/";
}

function crumbs({ open }: Browser, path: string): HTMLElement {
  const names = path.split("/").filter(Boolean);
  const steps = names.map((name, index) => button(name, () => open(`/${names.slice(0, index + 1).join("/")}`), "link"));
  return h("span", "crumbs", button("/", () => open("/"), "link", "The root directory"), ...steps);
}

/** The copy's type is never the guest's to choose: a page in a blob would have the console's origin. */
async function download({ base }: Browser, { path, name }: Entry): Promise<void> {
  const response = await send("GET", `${base}/files/content`, { query: { path } });
  const href = URL.createObjectURL(new Blob([await response.blob()], { type: "application/octet-stream" }));
  h("a", { href, download: name }).click();
  URL.revokeObjectURL(href);
}

function uploadButton({ base, open }: Browser, directory: string): Child[] {
  const picker = h("input", { type: "file", multiple: true, hidden: true });
  const control = button("Upload", () => picker.click());
  const pathOf = (file: File) => `${directory}/${file.name}`;
  const exists = (file: File) =>
    call("POST", `${base}/files:stat`, { body: { path: pathOf(file) } }).then(() => true, () => false);

  async function upload(files: File[]): Promise<void> {
    for (const body of files) await send("PUT", `${base}/files/content`, { query: { path: pathOf(body) }, body });
    open(directory);
  }
  picker.onchange = () =>
    whileBusy(control, async () => {
      const files = Array.from(picker.files ?? []);
      picker.value = "";
      const names: string[] = [];
      for (const file of files) if (await exists(file)) names.push(file.name);
      if (names.length === 0) return await upload(files);
      ask({ title: `Replace ${names.join(", ")}?`, verb: "Replace", isDangerous: true, act: () => upload(files) });
    });
  return [picker, control];
}

function askToRemove({ base, open }: Browser, { path, name, file_type }: Entry): void {
  ask({
    title: `Delete ${name}?`,
    text: file_type === "directory" ? "All that is in it goes too." : undefined,
    verb: "Delete",
    isDangerous: true,
    act: () =>
      call("POST", `${base}/files:remove`, { body: { path, recursive: true } }).then(() => open(parentOf(path))),
  });
}

function nameCell({ open }: Browser, { path, name, file_type, symlink_target: target }: Entry): HTMLElement {
  const leadsTo = !target ? path : target.startsWith("/") ? target : `${parentOf(path)}/${target}`;
  return h(
    "div",
    "entry",
    icon(file_type),
    button(name, () => open(leadsTo), "link"),
    target && h("small", "", `→ ${target}`),
  );
}

async function directoryView(browser: Browser, path: string): Promise<Child[]> {
  const { entries } = await call<FileList>("POST", `${browser.base}/files:list`, { body: { path } });
  const rank = (entry: Entry) => Number(entry.file_type !== "directory");
  entries.sort((one, other) => rank(one) - rank(other) || one.name.localeCompare(other.name));

  const listing = table<Entry>([
    { title: "Name", cell: (entry) => nameCell(browser, entry), look: "widest" },
    { title: "Size", cell: (entry) => entry.file_type === "file" && size(entry.size_bytes), look: "number" },
    { title: "Mode", cell: (entry) => (entry.mode & 0o7777).toString(8), look: "mono" },
    { title: "Modified", cell: (entry) => entry.modified_at && when(entry.modified_at) },
    { title: "", cell: (entry) => button("Delete", () => askToRemove(browser, entry), "quiet danger") },
  ], (entry) => entry.path);
  const more = h("footer", "pager", `${entries.length} entries`, button("Show more", showMore));
  let count = 0;
  function showMore(): void {
    count += ENTRIES_STEP;
    more.hidden = count >= entries.length;
    listing.draw(
      entries.slice(0, count),
      empty("This directory is empty", "Upload a file, or make one in the terminal."),
    );
  }
  showMore();
  return [listing.element, more];
}

async function fileView({ base }: Browser, entry: Entry): Promise<Child[]> {
  const text = entry.file_type === "file" ? await readText(`${base}/files/content`, { path: entry.path }) : null;
  if (text === null) return [empty("This is not text", "Download it, or look at it in the terminal.")];
  const cut = `The first ${size(CONTENT_MAX_BYTES)} of ${size(entry.size_bytes)}. Download it for the rest.`;
  return [sourceBlock(sourceText(text)), entry.size_bytes > CONTENT_MAX_BYTES && h("footer", "pager", cut)];
}

export function filesTab(id: string): Child[] {
  const element = h("section", { class: "card", tabindex: -1 });
  const browser: Browser = { base: `/sandboxes/${id}`, open };

  function open(path: string): void {
    const head = h("div", "", cardHead(crumbs(browser, path)));
    const body = later(async () => {
      const { entry } = await call<FileEntry>("POST", `${browser.base}/files:stat`, { body: { path } });
      const isDirectory = entry.file_type === "directory";
      const transfer = isDirectory
        ? uploadButton(browser, entry.path)
        : [button("Download", () => download(browser, entry))];
      fill(head, cardHead(crumbs(browser, entry.path), row(button("Refresh", () => open(entry.path)), ...transfer)));
      return isDirectory ? directoryView(browser, entry.path) : fileView(browser, entry);
    });
    fill(element, head, body);
    element.focus({ preventScroll: true });
  }

  open("~");
  return [element];
}
