package tutorials;

import static java.nio.charset.StandardCharsets.UTF_8;

import com.rabbitmq.client.Channel;
import com.rabbitmq.client.Delivery;
import java.io.IOException;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.TimeUnit;

/** A consumer whose messages can be awaited one by one. */
final class Inbox {
  private final BlockingQueue<Delivery> deliveries = new LinkedBlockingQueue<>();
  final Channel channel;

  Inbox(Channel channel, String queue, boolean autoAck) throws IOException {
    this.channel = channel;
    channel.basicConsume(queue, autoAck, (tag, delivery) -> deliveries.add(delivery), tag -> {});
  }

  /** Returns the next delivery, which must have this body. */
  Delivery expect(String body) throws InterruptedException {
    Delivery delivery = deliveries.poll(20, TimeUnit.SECONDS);
    Tutorials.assertEquals(body, delivery == null ? null : new String(delivery.getBody(), UTF_8));
    return delivery;
  }

  void expectAll(String... bodies) throws InterruptedException {
    for (String body : bodies) {
      expect(body);
    }
  }
}
