// The parts of the HTTP API's answers that the console reads.

export type Table = Record<string, unknown>;

export interface Paged<T> {
  items: T[];
  page: number;
  page_count: number;
  page_size: number;
  filtered_count: number;
  total_count: number;
}

export interface Named {
  vhost: string;
  name: string;
}

export interface Session {
  name: string;
  tags: string[];
  csrf_token: string;
}

export interface Details {
  rate: number;
  samples?: { timestamp: number; sample: number }[];
}

/** Each figure `x` may come with its rate and history as `x_details`. */
type Figures<Name extends string> = Partial<
  Record<Name, number> & Record<`${Name}_details`, Details>
>;

export type MessageStats = Figures<
  "publish" | "deliver_get" | "ack" | "redeliver" | "drop_unroutable"
>;
export type Lengths = Figures<"messages" | "messages_ready" | "messages_unacknowledged">;

export interface Overview {
  product_version: string;
  uptime: number;
  disk?: { free_bytes: number; room_bytes: number; total_bytes: number } | null;
  message_stats?: MessageStats;
  queue_totals?: Lengths;
  object_totals: Partial<Record<"connections" | "consumers" | "queues", number>>;
}

export interface Ledger {
  entered: number;
  waiting: number;
  in_flight: number;
  acknowledged: number;
  rejected: number;
  expired: number;
  dropped: number;
  dead_lettered: number;
  moved: number;
  discarded: number;
  purged: number;
  damaged: number;
  lost: number;
  compacted: number;
  balanced: boolean;
}

export interface Consumer {
  consumer_tag: string;
  ack_required: boolean;
  prefetch_count: number;
  active?: boolean;
  arguments?: Table;
  channel_details?: { connection_name?: string; user?: string };
}

export interface Queue extends Named, Lengths {
  type: "classic" | "quorum" | "stream";
  durable: boolean;
  exclusive: boolean;
  auto_delete: boolean;
  paused: boolean;
  owner: string | null;
  is_dead_letter_queue: boolean;
  dead_letter_exchange: string | null;
  dead_letter_routing_key: string | null;
  oldest_message_age_ms: number | null;
  consumers: number;
  consumer_details?: Consumer[];
  message_stats?: MessageStats;
  arguments: Table;
  policy?: string | null;
  effective_policy_definition?: Table;
  ledger: Ledger;
}

export interface Partition {
  partition: number;
  start_offset: number;
  end_offset: number;
  records: number;
  size_bytes: number;
  forward_lag: number | null;
}

export interface Stream extends Named {
  partitions: number;
  records: number;
  size_bytes: number;
  forward_exchange: string | null;
  forward_lag: number | null;
  groups: number;
  max_group_lag: number | null;
  partition_details?: Partition[];
  group_details?: Group[];
}

export interface GroupOffset {
  stream: string;
  partition: number;
  offset: number;
  start_offset: number;
  end_offset: number;
  lag: number;
}

export interface Group extends Named {
  state: string;
  members: number;
  lag: number;
  lag_by_stream: Record<string, number>;
  offsets?: GroupOffset[];
}

export interface Exchange extends Named {
  type: string;
  arguments?: Table;
}

export interface Binding {
  source: string;
  destination: string;
  destination_type: "queue" | "exchange";
  routing_key: string;
  arguments: Table;
  properties_key: string;
}

export interface Death {
  queue: string;
  reason: string;
  count: number;
  at: string;
}

export interface Message {
  id: string;
  exchange: string;
  routing_key: string;
  arrived: string;
  persistent: boolean;
  redelivered: boolean;
  delivery_count: number;
  protocol: string;
  properties: Table & { message_id?: string; headers?: Table };
  payload: string;
  payload_encoding: "string" | "base64";
  payload_bytes: number;
  payload_truncated: boolean;
  trace_id: string | null;
  /** Only in a stream, as is the next. */
  partition?: number;
  offset?: number;
  deaths: Death[];
}

export interface Messages {
  items: Message[];
  more: boolean;
}

/** The messages that an act applies to. All that is given must hold. */
export interface Choice {
  ids?: string[];
  selector?: string;
  origin?: string;
  cause?: string;
  all?: true;
}

export interface Outcome {
  count: number;
  more: boolean;
  delayed: number;
  left_count: number;
  left: { reason: string }[];
}

export type Level = "good" | "caution" | "weak" | "unknown";

export interface Aspect {
  aspect: string;
  level: Level;
  finding: string;
  remedy: string | null;
}

export interface Guarantees extends Named {
  kind: string;
  delivery: string;
  level: Level;
  summary: string;
  weakest: Aspect | null;
  aspects: Aspect[];
}

export interface DeadLetterQueue extends Named {
  owner: string | null;
  messages: number;
  consumers: number;
  oldest_message_age_ms: number | null;
}

export interface DeadLetterGroup {
  origin: string | null;
  cause: string | null;
  count: number;
  first_at: string | null;
  last_at: string | null;
}

export interface Desk extends DeadLetterQueue {
  groups: DeadLetterGroup[];
  complete: boolean;
}

export interface TraceEvent {
  at: string;
  kind: string;
  queue: string | null;
  text: string;
}

export interface TracedMessage {
  message_id: string | null;
  correlation_id: string | null;
  duplicate_id: string | null;
  state: string;
  summary: string;
  events: TraceEvent[];
}

export interface Trace {
  history: { enabled: boolean; since: string | null; problems: string[] };
  messages: TracedMessage[];
  more: boolean;
}

export interface Alert {
  id: string | number;
  kind: string;
  severity: "warning" | "critical";
  vhost: string | null;
  queue: string | null;
  owner: string | null;
  summary: string;
  since: string;
  resolved_at: string | null;
  moved_to?: string | null;
}

export interface Branch {
  vhost: string;
  xid: string;
  state: "in_doubt" | "committed" | "rolled_back";
  user: string;
  age_ms: number;
  sends: number;
  acknowledges: number;
  queues: string[];
  decided_by: string | null;
}

export interface Bridge {
  vhost: string;
  queue: string;
  direction: "push" | "pull";
  url: string;
  node: string | null;
  state: "running" | "blocked" | "connecting" | "standing_by";
  exactly_once: boolean;
  messages: number;
  problem: string | null;
}

export interface ParkedRow {
  id: string;
  key: string | null;
  cause: string;
  since: string;
  attempts: number;
}

export interface OutboxBacklog {
  marker: string | null;
  notified: boolean;
  waiting: number;
  lag_ms: number;
  parked: number;
  parked_rows: ParkedRow[];
}

export interface Outbox {
  vhost: string;
  database: string;
  table: string;
  node: string | null;
  state: "running" | "down" | "standing_by";
  problem: string | null;
  down_since: string | null;
  relayed: number;
  errors: number;
  backlog: OutboxBacklog | null;
}

export interface Alerts {
  active: Alert[];
  recent: Alert[];
}

export interface Connection extends Named {
  user: string;
  protocol: string;
  state?: string;
  ssl?: boolean;
  channels?: number;
  connected_at?: number;
  user_provided_name?: string | null;
}

export interface ClusterNode {
  name: string;
  reachable: boolean;
  ready: boolean;
  why_not_ready: string | null;
  drained: boolean;
  version: string | null;
  started_at: string | null;
  connections: number | null;
  disk_room_bytes: number | null;
  leads: string[];
  leads_directory: boolean;
}

export interface JournalMember {
  node: string;
  id: string;
  voter: boolean;
  state: "leader" | "caught_up" | "behind" | "copying" | "missing" | "unknown";
  lag: number | null;
}

export interface Journal {
  /** Null for the directory of users and virtual hosts. */
  vhost: string | null;
  term: number;
  has_quorum: boolean;
  can_lose_node: boolean;
  members: JournalMember[];
}

export interface Cluster {
  clustered: boolean;
  node: string | null;
  has_quorum: boolean;
  can_lose_node: boolean;
  nodes: ClusterNode[];
  journals: Journal[];
}

export interface User {
  name: string;
  tags: string[];
  source: "stored" | "settings";
}

export interface Permission {
  user: string;
  vhost: string;
  configure: string;
  write: string;
  read: string;
}

export interface TopicPermission extends Omit<Permission, "configure"> {
  exchange: string;
}

export interface VirtualHost {
  name: string;
  description?: string;
}

export interface Policy extends Named {
  pattern: string;
  "apply-to": string;
  priority: number;
  definition: Table;
}

export interface AuditEntry {
  seq: number;
  at: string;
  user: string;
  address: string | null;
  action: string;
  vhost: string | null;
  target: string | null;
  details: Table | null;
  outcome: "done" | "refused" | "failed" | "unknown";
  reason: string | null;
}
