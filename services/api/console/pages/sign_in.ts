// Signing in: by the link of `berth console`, or with a key.

import type { Redeemed } from "schemas";
import { call } from "../api/client";
import { currentKey, keepKey } from "../api/key";
import { card, code } from "../ui/controls";
import { field, form } from "../ui/dialog";
import { h } from "../ui/dom";
import { icon } from "../ui/icons";
import { failure } from "../ui/notice";

/** Any page can send this tab to a link of another tenant's, who would then get the next secret that is stored. */
function adopt(key: string): void {
  const question = "This link signs you in with another key, which may be another tenant's. Use it?";
  if (!currentKey() || currentKey() === key || confirm(question)) keepKey(key);
}

/** Uses up the code in the address, if there is one. Returns what went wrong. */
export async function signInByLink(): Promise<unknown> {
  const code = new URLSearchParams(location.hash.slice(1)).get("code");
  if (code === null) return null;
  history.replaceState(null, "", "#/sandboxes");
  const redeemed = call<Redeemed>("POST", "/sign-ins:redeem", { body: { code }, key: "" });
  return await redeemed.then(({ key }) => adopt(key), (error) => error);
}

async function signInByKey(key: string): Promise<void> {
  if (!/^[!-~]+$/.test(key)) throw new Error("a key has only ASCII letters, digits and signs");
  await call("GET", "/tenant", { key });
  keepKey(key);
  location.reload();
}

export function signInPage(problem: unknown): HTMLElement {
  const key = field(
    "API key",
    { name: "key", type: "password", required: true, autofocus: true },
    "Kept in this tab only.",
  );
  return h(
    "main",
    "sign-in",
    card(
      h("h1", "brand", icon("berth"), "Berth"),
      !!problem && failure(problem),
      h(
        "p",
        "",
        "Run ",
        code("berth console"),
        " for a link that signs you in, or paste the key that ",
        code("berth env"),
        " prints.",
      ),
      form(h("button", "primary", "Sign in"), (answers) => signInByKey(answers("key").trim()), [key]),
    ),
  );
}
