// Every page, by the first segment of its address.

import type { VNode } from "preact";
import type { Role } from "../api/session";
import { AlertsPage } from "../pages/alerts";
import { AuditPage } from "../pages/audit";
import { BridgesPage } from "../pages/bridges";
import { ClusterPage } from "../pages/cluster/cluster";
import { ConnectionsPage } from "../pages/connections";
import { DeskPage } from "../pages/dead-letters/desk";
import { DeadLettersPage } from "../pages/dead-letters/list";
import { GuaranteesPage } from "../pages/guarantees";
import { LedgerPage } from "../pages/ledger";
import { OutboxPage } from "../pages/outbox";
import { OverviewPage } from "../pages/overview";
import { PoliciesPage } from "../pages/policies";
import { QueuesPage } from "../pages/queues/list";
import { QueuePage } from "../pages/queues/queue";
import { RoutingPage } from "../pages/routing/routing";
import { GroupPage } from "../pages/streams/group";
import { StreamsPage } from "../pages/streams/list";
import { TracePage } from "../pages/trace/trace";
import { TransactionsPage } from "../pages/transactions";
import { UsersPage } from "../pages/users/list";
import { UserPage } from "../pages/users/user";
import { VirtualHostsPage } from "../pages/virtual-hosts";
import type { IconName } from "../ui/icon";

export interface Section {
  path: string;
  title: string;
  icon: IconName;
  /** Given the segments that follow `path`. */
  page: (rest: string[]) => VNode;
  /** Who is offered it. */
  role?: Role;
}

export const GROUPS: Record<string, Section[]> = {
  Watch: [
    { path: "", title: "Overview", icon: "pulse", page: () => <OverviewPage /> },
    { path: "alerts", title: "Alerts", icon: "bell", page: () => <AlertsPage /> },
    {
      path: "queues",
      title: "Queues",
      icon: "queue",
      page: ([vhost, name]) =>
        vhost && name ? <QueuePage vhost={vhost} name={name} /> : <QueuesPage />,
    },
    {
      path: "streams",
      title: "Streams",
      icon: "stream",
      page: ([vhost, , name]) =>
        vhost && name ? <GroupPage vhost={vhost} name={name} /> : <StreamsPage />,
    },
    {
      path: "routing",
      title: "Routing",
      icon: "routing",
      page: ([vhost, kind, name]) => <RoutingPage vhost={vhost} kind={kind} name={name} />,
    },
    {
      path: "connections",
      title: "Connections",
      icon: "connection",
      page: () => <ConnectionsPage />,
    },
    {
      path: "bridges",
      title: "Bridges",
      icon: "move",
      role: "monitoring",
      page: () => <BridgesPage />,
    },
    {
      path: "outbox",
      title: "Outbox",
      icon: "send",
      role: "monitoring",
      page: () => <OutboxPage />,
    },
    {
      path: "cluster",
      title: "Cluster",
      icon: "cluster",
      role: "monitoring",
      page: () => <ClusterPage />,
    },
  ],
  Account: [
    {
      path: "dead-letters",
      title: "Dead letters",
      icon: "letter",
      page: ([vhost, name]) =>
        vhost && name ? <DeskPage vhost={vhost} name={name} /> : <DeadLettersPage />,
    },
    {
      path: "trace",
      title: "Trace",
      icon: "trace",
      page: ([vhost, id]) => <TracePage vhost={vhost} id={id} />,
    },
    { path: "guarantees", title: "Guarantees", icon: "shield", page: () => <GuaranteesPage /> },
    { path: "ledger", title: "Ledger", icon: "ledger", page: () => <LedgerPage /> },
    {
      path: "transactions",
      title: "Transactions",
      icon: "branch",
      page: () => <TransactionsPage />,
    },
  ],
  Administer: [
    {
      path: "policies",
      title: "Policies",
      icon: "policy",
      role: "policymaker",
      page: () => <PoliciesPage />,
    },
    {
      path: "users",
      title: "Users",
      icon: "user",
      role: "administrator",
      page: ([name]) => (name ? <UserPage name={name} /> : <UsersPage />),
    },
    {
      path: "virtual-hosts",
      title: "Virtual hosts",
      icon: "host",
      role: "administrator",
      page: () => <VirtualHostsPage />,
    },
    {
      path: "audit",
      title: "Audit log",
      icon: "audit",
      role: "administrator",
      page: () => <AuditPage />,
    },
  ],
};

export const SECTIONS = Object.values(GROUPS).flat();
