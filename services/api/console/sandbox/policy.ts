// The entries of a network policy.

import type { AuditRecord, Destination, NetworkPolicy } from "schemas";

const ADDRESS = /^\d+(\.\d+){3}$/;
const PLAIN_NAME = /^[a-z0-9_-]+(\.[a-z0-9_-]+)*$/i;
/** Allowing a host overrides no other reason, such as a rule that denies it or a private address. */
const NOT_ALLOWED = "denied by the default action";

/** HOST or HOST:PORT, where HOST is a name, a wildcard, an address or a range. The API checks the parts. */
export function parseDestination(text: string): Destination {
  const [, host = text, port] = text.match(/^(.*):(\d+)$/) ?? [];
  const kind = host.includes("/")
    ? "cidr"
    : ADDRESS.test(host)
    ? "ip"
    : host.startsWith("*.")
    ? "wildcard_domain"
    : "domain";
  return { [kind]: host, ports: port ? [Number(port)] : undefined };
}

export function describe({ domain, wildcard_domain, ip, cidr, ports, methods, path_prefix }: Destination): string {
  const place = `${domain ?? wildcard_domain ?? ip ?? cidr}${ports ? `:${ports.join()}` : ""}${path_prefix ?? ""}`;
  return methods ? `${methods.join()} ${place}` : place;
}

/** The entry that would have let a refused connection through. A guest chose the host, so it must be no pattern. */
export function allowanceFor({ kind, reason, host, port }: AuditRecord): Destination | null {
  if (kind !== "egress" || !reason?.startsWith(NOT_ALLOWED) || !host || !port || !PLAIN_NAME.test(host)) return null;
  const isWeb = (port === 80 || port === 443) && !ADDRESS.test(host);
  return parseDestination(isWeb ? host : `${host}:${port}`);
}

export function allows(policy: NetworkPolicy | null, entry: Destination): boolean {
  return policy?.egress?.allow?.some((other) => describe(other) === describe(entry)) ?? false;
}

function withAllowed(policy: NetworkPolicy | null, allow: Destination[]): NetworkPolicy {
  return { ...policy, egress: { default_action: "deny", ...policy?.egress, allow } };
}

export function allowing(policy: NetworkPolicy | null, entries: Destination[]): NetworkPolicy {
  return withAllowed(policy, [...policy?.egress?.allow ?? [], ...entries.filter((entry) => !allows(policy, entry))]);
}

export function without(policy: NetworkPolicy | null, entry: Destination): NetworkPolicy {
  return withAllowed(policy, policy?.egress?.allow?.filter((other) => describe(other) !== describe(entry)) ?? []);
}
