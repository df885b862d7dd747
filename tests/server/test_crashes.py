import psutil
from monailabel.client.client import MONAILabelClient

from benchmarks.servers import Server
from tests.support import command, eventually, label_file


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_a_kill_during_training_loses_no_label_and_leaves_nothing_behind(studies, tmp_path):
    command("users", "add", studies, "ann", "--password", "a long enough phrase")
    with Server(studies, tmp_path / "log", ("--ahead", "0")) as server:
        client = MONAILabelClient(server.url, str(tmp_path))
        assert client.auth_enabled()
        client.update_auth(client.auth_token("ann", "a long enough phrase"))
        client.save_label("phantom-1", str(label_file(1)))
        client.train_start("biatrial", {"minutes": 5})
        (learner,) = eventually(psutil.Process(server.process.pid).children)
        client.save_label("phantom-3", str(label_file(3)))
        server.kill()
        eventually(lambda: has_ended(learner))

        server.start()
        assert client.auth_valid_token()
        assert "cut off when the server stopped" in client.train_status()["details"][0]
        assert client.info()["datastore"]["completed"] == 2
        assert client.info()["serving"]["version"] == 1

        client.train_start("biatrial", {"minutes": 5})
        (learner,) = eventually(psutil.Process(server.process.pid).children)
        learner.kill()
        eventually(lambda: client.train_status()["status"] == "ERROR")
        assert client.infer("biatrial", "phantom-5", {})[1]["origin"] == "model 1"
