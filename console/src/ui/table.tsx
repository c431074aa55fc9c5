import type { ComponentChildren } from "preact";
import { useState } from "preact/hooks";
import { count } from "../lib/format";
import { Pager } from "./pager";

export const PAGE_SIZE = 50;

export interface Column<Row> {
  title: string;
  cell: (row: Row) => ComponentChildren;
  /** In place of the title, in the heading. */
  head?: ComponentChildren;
  /** The API's field that sorts by this column. */
  sort?: string;
  /** A `name` identifies its row, a `figure` is aligned right, and `actions` show no heading. */
  kind?: "name" | "figure" | "actions" | "check";
  /** Left out on a phone. */
  minor?: boolean;
}

export interface Order {
  field: string;
  descending: boolean;
}

export interface TableProps<Row> {
  label: string;
  columns: Column<Row>[];
  rowKey: (row: Row) => string | number;
  /** On a phone each row becomes a block, which suits prose better than columns do. */
  stacks?: true;
}

interface Sorting {
  order?: Order;
  onSort?: (order: Order) => void;
}

const classOf = <Row,>({ kind, minor }: Column<Row>) => `${kind ?? ""} ${minor ? "minor" : ""}`;

function Heading<Row>({ column, order, onSort }: Sorting & { column: Column<Row> }) {
  const { sort: field, title, kind, head } = column;
  const active = order?.field === field ? order : undefined;
  // The largest figures are the interesting ones.
  const descending = active ? !active.descending : kind === "figure";
  return (
    <th
      scope="col"
      class={classOf(column)}
      aria-sort={active && (active.descending ? "descending" : "ascending")}
    >
      {field && onSort ? (
        <button type="button" onClick={() => onSort({ field, descending })}>
          {title}
        </button>
      ) : (
        (head ?? <span class={kind === "actions" ? "unsighted" : ""}>{title}</span>)
      )}
    </th>
  );
}

export function Table<Row>(props: TableProps<Row> & Sorting & { rows: Row[]; isStale?: boolean }) {
  const { label, columns, rows, rowKey, stacks, order, onSort, isStale } = props;
  return (
    <div class="table-frame">
      <table aria-label={label} aria-busy={isStale} class={stacks && "stacks"}>
        <thead>
          <tr>
            {columns.map((column) => (
              <Heading key={column.title} column={column} order={order} onSort={onSort} />
            ))}
          </tr>
        </thead>
        <tbody>
          {rows.map((row) => (
            <tr key={rowKey(row)}>
              {columns.map((column) => (
                <td key={column.title} class={classOf(column)} data-title={column.title}>
                  {column.cell(row)}
                </td>
              ))}
            </tr>
          ))}
        </tbody>
      </table>
    </div>
  );
}

/** For a list that arrives whole and is nearly always short. If it is not, it is paged here. */
export function LongTable<Row>({ rows, ...table }: TableProps<Row> & { rows: Row[] }) {
  const [wanted, setFirst] = useState(0);
  const first = wanted < rows.length ? wanted : 0;
  const end = Math.min(first + PAGE_SIZE, rows.length);
  return (
    <>
      <Table {...table} rows={rows.slice(first, end)} />
      {rows.length > PAGE_SIZE && (
        <Pager
          onPrevious={first > 0 && (() => setFirst(first - PAGE_SIZE))}
          onNext={end < rows.length && (() => setFirst(end))}
        >
          {count(first + 1)}–{count(end)} of {count(rows.length)}
        </Pager>
      )}
    </>
  );
}

/** A figure that steps back when it is zero, so that the others stand out. */
export function Figure(props: {
  value: number | null | undefined;
  as: (value: number | null | undefined) => string;
}) {
  return <span class={props.value ? undefined : "faint"}>{props.as(props.value)}</span>;
}
