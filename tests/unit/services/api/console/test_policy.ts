import assert from "node:assert/strict";
import { allowanceFor, allowing, describe, without } from "../../../../../services/api/console/sandbox/policy.ts";

function offer(host: string, port = 443, reason = "denied by the default action"): string | null {
  const entry = allowanceFor({ kind: "egress", host, port, reason });
  return entry && `${Object.keys(entry)[0]} ${describe(entry)}`;
}

Deno.test("what is offered is no wider than what was refused", () => {
  assert.equal(offer("a.test"), "domain a.test");
  assert.equal(offer("a.test", 5432), "domain a.test:5432");
  assert.equal(offer("198.51.100.7"), "ip 198.51.100.7:443");
  for (const host of ["*.test", "198.51.100.0/24", "a.test:22", "<b>", "a.test\n", ""]) assert.equal(offer(host), null);
  assert.equal(offer("a.test", 443, "denied by the rule deny[0]"), null);
});

Deno.test("an edit keeps the rest of the policy", () => {
  const policy = {
    egress: { default_action: "deny", allow: [{ domain: "a.test", methods: ["GET"] }], deny: [{ domain: "b.test" }] },
    credentials: [{ secret: "token", host: "a.test" }],
  };
  const wider = allowing(allowing(policy, [{ domain: "a.test" }]), [{ domain: "a.test" }]);
  assert.deepEqual(wider.egress.allow.map(describe), ["GET a.test", "a.test"]);
  assert.deepEqual(without(wider, { domain: "a.test" }), policy);
});
