// The API key. It is kept for this tab alone, in storage that a guest's pages cannot open, and never in a cookie, which
// the browser would send with their requests.

const ITEM = "berth-key";

export function currentKey(): string | null {
  return sessionStorage.getItem(ITEM);
}

export function keepKey(key: string): void {
  sessionStorage.setItem(ITEM, key);
}

export function signOut(): void {
  sessionStorage.clear();
  location.reload();
}
