package harness;

import java.lang.annotation.ElementType;
import java.lang.annotation.Target;

/** An intended difference from ActiveMQ, with its reason. The test asserts what each does. */
@Target({ElementType.METHOD, ElementType.TYPE})
public @interface Differs {
  String value();
}
