// A table that follows some of a sandbox's audit log, newest first.

import type { AuditRecord } from "schemas";
import { followAudit, RECORDS_READ } from "../api/audit";
import { fill, h } from "../ui/dom";
import { clock } from "../ui/format";
import { failure, waiting } from "../ui/notice";
import { redraw } from "../ui/redraw";
import { type Column, table } from "../ui/table";

const ROWS_MAX = 200;

interface View {
  shows: (record: AuditRecord) => boolean;
  columns: Column<AuditRecord>[];
  whenEmpty: HTMLElement;
}

/** Call `draw` when the view has changed. */
export function auditTable(id: string, signal: AbortSignal, view: View) {
  const time: Column<AuditRecord> = { title: "Time", cell: (record) => clock(record.time), look: "mono" };
  const rows = table([time, ...view.columns], (record) => String(record.seq));
  const status = h("div", "", waiting());
  let records: AuditRecord[] = [];

  let shown: AuditRecord[] = [];
  let isHeld = false;

  function hold(holds: boolean): void {
    const resumes = isHeld && !holds;
    isHeld = holds;
    if (resumes) draw();
  }
  // If rows moved under the pointer, a click could allow a host other than the one that it was aimed at.
  rows.element.onpointermove = ({ target }) => hold(target instanceof HTMLButtonElement);
  rows.element.onpointerleave = rows.element.onclick = () => hold(false);

  function draw(): void {
    if (!isHeld) shown = records.filter(view.shows).slice(-ROWS_MAX).reverse();
    if (!status.hasChildNodes()) rows.draw(shown, view.whenEmpty);
  }

  followAudit(id, signal, (added) => {
    records = [...records, ...added].slice(-RECORDS_READ);
    fill(status);
    draw();
  }, (error) => redraw(status, [failure(error)]));
  return { element: h("div", "", status, rows.element), draw };
}
