package harness;

import java.io.IOException;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.net.ServerSocket;
import java.net.Socket;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.atomic.AtomicReference;
import java.util.function.Predicate;
import org.apache.activemq.command.Command;
import org.apache.activemq.command.Response;
import org.apache.activemq.command.WireFormatInfo;

/** Stands between a client and the broker, to watch their commands and lose the right one. */
public final class Proxy implements AutoCloseable {
  private final ServerSocket listener;
  private final int brokerPort;
  private final List<Link> links = new CopyOnWriteArrayList<>();
  private final List<Command> fromClient = new CopyOnWriteArrayList<>();
  private final List<Command> fromBroker = new CopyOnWriteArrayList<>();
  private final AtomicReference<Fault> fault = new AtomicReference<>();
  private volatile boolean refusing;
  private volatile boolean clientMuted;

  private record Fault(
      Predicate<Command> trigger, boolean reachesBroker, CompletableFuture<Void> happened) {}

  Proxy(int brokerPort) throws IOException {
    this.brokerPort = brokerPort;
    listener = new ServerSocket(0, 0, InetAddress.getByName(Broker.HOST));
    Waiting.inBackground(this::accept);
  }

  public String url(String... options) {
    return Urls.tcp(listener.getLocalPort(), options);
  }

  /** The client ignores any address that the broker gives, which would lead around the proxy. */
  public String failoverUrl(String... options) {
    return Urls.failover(List.of(listener.getLocalPort()), options) + "&updateURIsSupported=false";
  }

  /** Cuts the connection in place of passing on the next such command of the client. */
  public CompletableFuture<Void> lose(Predicate<Command> command) {
    return plan(command, false);
  }

  /** Passes on the next such command, and cuts the connection in place of its answer. */
  public CompletableFuture<Void> loseAnswerTo(Predicate<Command> command) {
    return plan(command, true);
  }

  public void cut() {
    links.forEach(Link::cut);
  }

  /** While it refuses, a client that has been cut off cannot come back. */
  public void refuseConnections(boolean refusing) {
    this.refusing = refusing;
  }

  /** From now on the broker hears nothing, though the connection stays open. */
  public void muteClient() {
    clientMuted = true;
  }

  /** How many connections the broker has greeted. */
  public int connections() {
    return sentByBroker(WireFormatInfo.class).size();
  }

  public <T> List<T> sentByClient(Class<T> type) {
    return fromClient.stream().filter(type::isInstance).map(type::cast).toList();
  }

  public <T> List<T> sentByBroker(Class<T> type) {
    return fromBroker.stream().filter(type::isInstance).map(type::cast).toList();
  }

  @Override
  public void close() throws IOException {
    listener.close();
    cut();
  }

  private CompletableFuture<Void> plan(Predicate<Command> trigger, boolean reachesBroker) {
    var planned = new Fault(trigger, reachesBroker, new CompletableFuture<>());
    fault.set(planned);
    return planned.happened;
  }

  private Void accept() throws IOException {
    while (true) {
      var link = new Link(listener.accept());
      links.add(link);
      Waiting.inBackground(link::open);
    }
  }

  private interface Filter {
    boolean passes(Command command) throws IOException;
  }

  private record Side(Socket socket, CompletableFuture<WireFormatInfo> greeting) {
    Side(Socket socket) {
      this(socket, new CompletableFuture<>());
    }
  }

  private final class Link {
    private final Side client;
    private final Side broker = new Side(new Socket());
    private volatile Fault awaitingAnswer;
    private volatile int unansweredId;

    Link(Socket accepted) {
      client = new Side(accepted);
    }

    Void open() throws Exception {
      try {
        if (!refusing) {
          broker.socket.connect(new InetSocketAddress(Broker.HOST, brokerPort));
          Waiting.inBackground(() -> pump(broker, client, this::passesToClient));
          pump(client, broker, this::passesToBroker);
        }
        return null;
      } finally {
        cut();
      }
    }

    void cut() {
      for (Side side : List.of(client, broker)) {
        side.greeting.cancel(false);
        try {
          side.socket.close();
        } catch (IOException e) {
          // It is closed either way.
        }
      }
    }

    private Void pump(Side from, Side to, Filter filter) throws Exception {
      try {
        to.socket.setTcpNoDelay(true);
        var frames = new Frames(from.socket.getInputStream());
        while (true) {
          var frame = frames.next();
          if (filter.passes(frame.command())) {
            to.socket.getOutputStream().write(frame.bytes());
          }
          if (frame.command() instanceof WireFormatInfo greeting) {
            from.greeting.complete(greeting);
            frames.agree(greeting, to.greeting.get());
          }
        }
      } finally {
        cut();
      }
    }

    private boolean passesToBroker(Command command) throws IOException {
      fromClient.add(command);
      Fault planned = fault.get();
      if (planned != null && planned.trigger.test(command) && fault.compareAndSet(planned, null)) {
        if (!planned.reachesBroker) {
          strike(planned);
        }
        unansweredId = command.getCommandId();
        awaitingAnswer = planned;
      }
      return !clientMuted;
    }

    private boolean passesToClient(Command command) throws IOException {
      fromBroker.add(command);
      if (awaitingAnswer != null
          && command instanceof Response answer
          && answer.getCorrelationId() == unansweredId) {
        strike(awaitingAnswer);
      }
      return true;
    }

    /** What depends on the fault runs before the client can notice it. */
    private void strike(Fault planned) throws IOException {
      planned.happened.complete(null);
      throw new IOException("cut on purpose");
    }
  }
}
