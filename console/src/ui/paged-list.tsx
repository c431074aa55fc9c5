import type { ComponentChildren } from "preact";
import { useEffect } from "preact/hooks";
import type { Path } from "../api/client";
import { useResource } from "../api/resource";
import type { Paged } from "../api/types";
import { count } from "../lib/format";
import { amend, useRoute } from "../lib/route";
import { Card } from "./content";
import { Pager } from "./pager";
import { Search } from "./search";
import { Empty, Loaded } from "./states";
import { PAGE_SIZE, Table, type Order, type TableProps } from "./table";

interface Props<Row> extends TableProps<Row> {
  path: Path;
  order: Order;
  /** The only fields that the broker need send. */
  fields?: string[];
  empty: ComponentChildren;
  /** What the rows' names are to people. */
  filterBy?: string;
}

/** A list that the broker filters, sorts and pages, so that its length does not matter here. */
export function PagedList<Row>(props: Props<Row>) {
  const { path, order: usual, fields, empty, filterBy = "name", ...table } = props;
  const { name = "", sort, descending, page: wanted } = useRoute().query;
  const page = Math.max(Math.floor(Number(wanted)) || 1, 1);
  const order = sort ? { field: sort, descending: descending === "true" } : usual;
  const list = useResource<Paged<Row>>(path, {
    page,
    page_size: PAGE_SIZE,
    name,
    sort: order.field,
    sort_reverse: order.descending,
    columns: fields?.join(),
  });

  // The list has shrunk, or the link is old.
  const isPastTheEnd =
    page > 1 && !list.isStale && (list.error?.kind === "refused" || list.data?.items.length === 0);
  useEffect(() => {
    if (isPastTheEnd) amend({ page: null });
  }, [isPastTheEnd]);

  function rows(data: Paged<Row>) {
    if (data.total_count === 0) return empty;
    if (data.items.length === 0) return <Empty icon="search" title="Nothing matches the filter" />;
    const first = (data.page - 1) * PAGE_SIZE;
    return (
      <>
        <Table
          {...table}
          rows={data.items}
          isStale={list.isStale}
          order={order}
          onSort={(next) => amend({ sort: next.field, descending: next.descending, page: null })}
        />
        <Pager
          onPrevious={page > 1 && (() => amend({ page: page - 1 }))}
          onNext={page < data.page_count && (() => amend({ page: page + 1 }))}
        >
          {count(first + 1)}–{count(first + data.items.length)} of {count(data.filtered_count)}
        </Pager>
      </>
    );
  }

  return (
    <Card>
      <div class="toolbar">
        <Search
          label={`Filter by ${filterBy}`}
          value={name}
          onSearch={(text) => amend({ name: text, page: null })}
        />
      </div>
      <Loaded from={list}>{rows}</Loaded>
    </Card>
  );
}
