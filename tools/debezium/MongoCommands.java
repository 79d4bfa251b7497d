import com.mongodb.client.ClientSession;
import com.mongodb.client.MongoClients;
import com.mongodb.client.MongoDatabase;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import org.bson.BsonArray;
import org.bson.BsonDocument;

/**
 * Runs MongoDB commands from a file, and prints each reply as JSON. Each line is a JSON array of commands, and a line with
 * several is one transaction. The MongoDB server comes without a shell, so this stands in for one.
 */
public final class MongoCommands {
    /** Spreads the writes out, so that the connector is killed among them and transactions overlap. */
    private static final long PAUSE_MS = 5;

    private MongoCommands() {}

    public static void main(String[] arguments) throws IOException, InterruptedException {
        try (var client = MongoClients.create(arguments[0])) {
            var database = client.getDatabase(arguments[1]);
            for (String line : Files.readAllLines(Path.of(arguments[2]))) {
                var commands = BsonArray.parse(line);
                if (commands.size() == 1) {
                    print(database.runCommand(commands.get(0).asDocument(), BsonDocument.class));
                } else {
                    try (var session = client.startSession()) {
                        runTransaction(database, session, commands);
                    }
                }
            }
        }
    }

    private static void runTransaction(MongoDatabase database, ClientSession session, BsonArray commands)
            throws InterruptedException {
        session.startTransaction();
        for (var command : commands) {
            print(database.runCommand(session, command.asDocument(), BsonDocument.class));
            Thread.sleep(PAUSE_MS);
        }
        session.commitTransaction();
    }

    private static void print(BsonDocument reply) {
        if (reply.containsKey("writeErrors")) {
            throw new IllegalStateException("MongoDB refused a write: " + reply.toJson());
        }
        System.out.println(reply.toJson());
    }
}
