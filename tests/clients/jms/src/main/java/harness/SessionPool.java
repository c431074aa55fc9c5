package harness;

import jakarta.jms.JMSException;
import jakarta.jms.Message;
import jakarta.jms.ServerSession;
import jakarta.jms.ServerSessionPool;
import jakarta.jms.Session;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.LinkedBlockingQueue;

/** An application server's pool, with one session that runs on the test's thread. */
public final class SessionPool implements ServerSessionPool, ServerSession {
  private final Session session;
  private final BlockingQueue<Session> loaded = new LinkedBlockingQueue<>();
  private Throwable failure;

  /** What a message-driven bean and its container do with a message. */
  public interface Bean {
    void handle(Message message) throws Exception;
  }

  public SessionPool(Session session, Bean bean) throws JMSException {
    this.session = session;
    session.setMessageListener(
        message -> {
          try {
            bean.handle(message);
          } catch (Exception | AssertionError e) {
            // The session would swallow it.
            failure = e;
          }
        });
  }

  /** Waits until the session has been given a message, and lets the bean handle all that it has. */
  public void run() throws InterruptedException {
    Waiting.nextOf(loaded).run();
    if (failure != null) {
      throw new AssertionError("the bean has failed", failure);
    }
  }

  @Override
  public ServerSession getServerSession() {
    return this;
  }

  @Override
  public Session getSession() {
    return session;
  }

  @Override
  public void start() {
    loaded.add(session);
  }
}
