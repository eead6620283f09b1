import io.debezium.embedded.Connect;
import io.debezium.engine.DebeziumEngine;
import java.util.Properties;
import java.util.concurrent.atomic.AtomicLong;

/**
 * Runs Debezium's embedded engine and discards its records, without serialising them.
 *
 * <p>Takes the number of records to expect, then settings as key=value. Prints the count so far at the batch that passes
 * half of them, and at the last, so that the caller can time a warm JVM.
 */
public class Drain {
    public static void main(String[] arguments) {
        long expected = Long.parseLong(arguments[0]);
        AtomicLong seen = new AtomicLong();
        Properties settings = new Properties();

        for (int i = 1; i < arguments.length; i++) {
            String[] setting = arguments[i].split("=", 2);
            settings.setProperty(setting[0], setting[1]);
        }
        DebeziumEngine.create(Connect.class)
                .using(settings)
                .using((success, message, error) -> {
                    System.err.println(message);
                    Runtime.getRuntime().halt(1);
                })
                .notifying((records, committer) -> {
                    if (records.isEmpty()) {
                        return;
                    }
                    long before = seen.getAndAdd(records.size());

                    committer.markProcessed(records.get(records.size() - 1));
                    committer.markBatchFinished();
                    if ((before < expected / 2 && seen.get() >= expected / 2) || seen.get() >= expected) {
                        System.out.println(seen.get());
                    }
                })
                .build()
                .run();
    }
}
