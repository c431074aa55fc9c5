package tutorials;

import static com.rabbitmq.client.MessageProperties.PERSISTENT_TEXT_PLAIN;
import static java.nio.charset.StandardCharsets.UTF_8;

import com.rabbitmq.client.AMQP.BasicProperties;
import com.rabbitmq.client.BuiltinExchangeType;
import com.rabbitmq.client.Channel;
import com.rabbitmq.client.Connection;
import com.rabbitmq.client.ConnectionFactory;
import com.rabbitmq.client.DeliverCallback;
import java.io.IOException;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.UUID;
import java.util.stream.IntStream;

/** RabbitMQ's tutorial patterns through its Java client. Usage: Tutorials URL PATTERN */
public final class Tutorials {
  private final Connection connection;
  private final Channel channel;

  private Tutorials(Connection connection) throws IOException {
    this.connection = connection;
    this.channel = connection.createChannel();
  }

  public static void main(String[] args) throws Exception {
    ConnectionFactory factory = new ConnectionFactory();
    factory.setUri(args[0]);
    // A silent reconnection would hide a connection that the broker dropped.
    factory.setAutomaticRecoveryEnabled(false);
    try (Connection connection = factory.newConnection()) {
      new Tutorials(connection).run(args[1]);
    }
    System.out.println("passed " + args[1]);
  }

  private void run(String pattern) throws Exception {
    switch (pattern) {
      case "hello" -> hello();
      case "work-queues" -> workQueues();
      case "publish-subscribe" -> publishSubscribe();
      case "routing" -> routing();
      case "topics" -> topics();
      case "rpc" -> rpc();
      case "publisher-confirms" -> publisherConfirms();
      default -> throw new IllegalArgumentException("unknown pattern " + pattern);
    }
  }

  private void hello() throws Exception {
    String queue = durableQueue(Map.of("x-queue-type", "quorum"));
    send(queue, null, "Hello World!");

    var message = new Inbox(channel, queue, true).expect("Hello World!");
    assertEquals(queue, message.getEnvelope().getRoutingKey());
  }

  private void workQueues() throws Exception {
    String queue = durableQueue(Map.of());
    Inbox stuck = startWorker(queue);
    send(queue, PERSISTENT_TEXT_PLAIN, "slow");
    stuck.expect("slow");

    Inbox free = startWorker(queue);
    List<String> quickTasks = List.of("quick 1", "quick 2", "quick 3");
    for (String task : quickTasks) {
      send(queue, PERSISTENT_TEXT_PLAIN, task);
    }
    for (String task : quickTasks) {
      free.channel.basicAck(free.expect(task).getEnvelope().getDeliveryTag(), false);
    }

    stuck.channel.close();
    assertEquals(true, free.expect("slow").getEnvelope().isRedeliver());
  }

  private void publishSubscribe() throws Exception {
    String exchange = exchange(BuiltinExchangeType.FANOUT);
    Inbox early = subscribe(exchange, "");
    publishKeys(exchange, "first");
    Inbox late = subscribe(exchange, "");
    publishKeys(exchange, "second");

    early.expectAll("first", "second");
    late.expectAll("second");
  }

  private void routing() throws Exception {
    String exchange = exchange(BuiltinExchangeType.DIRECT);
    Inbox pager = subscribe(exchange, "error");
    Inbox screen = subscribe(exchange, "info", "error");
    publishKeys(exchange, "debug", "info", "error");

    pager.expectAll("error");
    screen.expectAll("info", "error");
  }

  private void topics() throws Exception {
    String exchange = exchange(BuiltinExchangeType.TOPIC);
    Inbox kernel = subscribe(exchange, "kern.#");
    Inbox critical = subscribe(exchange, "*.critical");
    publishKeys(exchange, "kern.disk.critical", "cron.critical", "kern.critical");

    kernel.expectAll("kern.disk.critical", "kern.critical");
    critical.expectAll("cron.critical", "kern.critical");
  }

  private void rpc() throws Exception {
    String requests = durableQueue(Map.of());
    serveSquares(requests);

    String replyTo = channel.queueDeclare().getQueue();
    Inbox replies = new Inbox(channel, replyTo, true);
    for (int number : List.of(3, 12)) {
      String id = unique("call");
      var properties = new BasicProperties.Builder().replyTo(replyTo).correlationId(id).build();
      send(requests, properties, String.valueOf(number));
      var reply = replies.expect(String.valueOf(number * number));
      assertEquals(id, reply.getProperties().getCorrelationId());
    }
  }

  private void publisherConfirms() throws Exception {
    String queue = durableQueue(Map.of());
    channel.confirmSelect();
    String[] bodies = IntStream.range(0, 1000).mapToObj(String::valueOf).toArray(String[]::new);
    for (String body : bodies) {
      send(queue, PERSISTENT_TEXT_PLAIN, body);
    }

    assertEquals(true, channel.waitForConfirms(20_000));
    assertEquals(bodies.length, channel.queueDeclarePassive(queue).getMessageCount());
    new Inbox(channel, queue, true).expectAll(bodies);
  }

  private void serveSquares(String requests) throws IOException {
    Channel server = connection.createChannel();
    server.basicQos(1);
    DeliverCallback answer =
        (tag, request) -> {
          int number = Integer.parseInt(new String(request.getBody(), UTF_8));
          BasicProperties asked = request.getProperties();
          var properties =
              new BasicProperties.Builder().correlationId(asked.getCorrelationId()).build();
          byte[] square = String.valueOf(number * number).getBytes(UTF_8);
          server.basicPublish("", asked.getReplyTo(), properties, square);
          server.basicAck(request.getEnvelope().getDeliveryTag(), false);
        };
    server.basicConsume(requests, false, answer, tag -> {});
  }

  private Inbox startWorker(String queue) throws IOException {
    Channel worker = connection.createChannel();
    worker.basicQos(1);
    return new Inbox(worker, queue, false);
  }

  private String durableQueue(Map<String, Object> arguments) throws IOException {
    return channel.queueDeclare(unique("queue"), true, false, false, arguments).getQueue();
  }

  private String exchange(BuiltinExchangeType type) throws IOException {
    String name = unique("logs");
    channel.exchangeDeclare(name, type);
    return name;
  }

  private Inbox subscribe(String exchange, String... keys) throws IOException {
    String queue = channel.queueDeclare().getQueue();
    for (String key : keys) {
      channel.queueBind(queue, exchange, key);
    }
    return new Inbox(channel, queue, true);
  }

  private void send(String queue, BasicProperties properties, String body) throws IOException {
    channel.basicPublish("", queue, properties, body.getBytes(UTF_8));
  }

  private void publishKeys(String exchange, String... keys) throws IOException {
    for (String key : keys) {
      channel.basicPublish(exchange, key, null, key.getBytes(UTF_8));
    }
  }

  private static String unique(String prefix) {
    return prefix + "-" + UUID.randomUUID();
  }

  static void assertEquals(Object expected, Object actual) {
    if (!Objects.equals(expected, actual)) {
      throw new AssertionError("expected " + expected + " but got " + actual);
    }
  }
}
