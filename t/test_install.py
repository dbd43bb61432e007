"""Each way to install, done outside the checkout by a user who cannot write to the system."""

import json
import os
import shutil
import subprocess
import zipfile
from pathlib import Path

import pytest

from harness import ROOT, SERVER_USER, scratch_folder
from manual import run_readme_example
from tools import require

PG_CONFIG = os.environ.get("PG_CONFIG", "pg_config")
BINDIR = Path(subprocess.check_output([PG_CONFIG, "--bindir"], text=True).strip())

pytestmark = [
    pytest.mark.skipif(not (ROOT / ".git").exists(), reason="needs a git checkout"),
    pytest.mark.skipif(
        not BINDIR.is_relative_to("/usr/lib/postgresql"), reason="needs a packaged PostgreSQL"
    ),
]


def run(folder, *command, **variables):
    env = {"PATH": f"{BINDIR}:/usr/bin:/bin", "HOME": folder, "MAKEFLAGS": "-j2", **variables}
    result = subprocess.run(
        command, cwd=folder, env=env, capture_output=True, text=True, **SERVER_USER
    )
    assert result.returncode == 0, result.stdout[-3000:] + result.stderr[-3000:]
    assert "warning:" not in result.stderr or command[0] == "dpkg-buildpackage", result.stderr
    return result.stdout


def hand_over(folder):
    subprocess.run(["chown", "-hR", f"--reference={folder}", folder], check=True)


@pytest.fixture(scope="module")
def url():
    """A repository of the checkout's files as they are now, committed or not."""
    require("package")
    origin = scratch_folder()
    listing = ["git", "-c", f"safe.directory={ROOT}", "ls-files", "-co", "--exclude-standard"]
    for name in subprocess.check_output(listing, cwd=ROOT, text=True).splitlines():
        if (ROOT / name).exists():
            (origin / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, origin / name)
    hand_over(origin)
    run(origin, "git", "init", "--initial-branch=main")
    run(origin, "git", "add", ".")
    run(origin, "git", "-c", "user.name=test", "-c", "user.email=test@localhost", "commit", "-mall")
    return origin.as_uri()


@pytest.fixture
def clone(url):
    folder = scratch_folder()
    run(folder, "git", "clone", url, "hotcache")
    return folder / "hotcache"


@pytest.fixture
def destdir():
    """The root of a private PostgreSQL that lacks hotcache."""
    folder = scratch_folder()
    subprocess.run([ROOT / "scripts/install", folder], check=True, stdout=subprocess.DEVNULL)
    for file in list(folder.rglob("hotcache*")):
        file.unlink()
    hand_over(folder)
    return folder


@pytest.fixture
def start(new_cluster, destdir):
    return lambda settings=None: new_cluster(settings, bindir=Path(f"{destdir}{BINDIR}"))


def test_make_install_and_installcheck(clone, destdir, start):
    run(clone, "make")
    run(clone, "make", "install", f"DESTDIR={destdir}")
    cluster = start({"hotcache.size": None, "timezone": None})
    run_readme_example(cluster)

    server = {name: cluster.env[name] for name in ("PGHOST", "PGPORT", "PGUSER")}
    output = run(clone, "make", "installcheck", **server)
    assert output.count("tests passed") == 2, output
    assert run(clone, "git", "status", "--short") == ""

    run(clone, "make", "clean")
    assert run(clone, "git", "status", "--short", "--ignored") == ""
    run(clone, "make", "uninstall", f"DESTDIR={destdir}")
    assert not list(destdir.rglob("hotcache*"))


def test_debian_package(clone, destdir, start):
    major = BINDIR.parent.name
    run(clone, "dpkg-buildpackage", "--build=binary", "--no-sign", PG_SUPPORTED_VERSIONS=major)
    (package,) = clone.parent.glob(f"postgresql-{major}-hotcache_*.deb")
    version = json.loads((clone / "META.json").read_text())["version"]
    assert run(clone, "dpkg-deb", "--field", package, "Version").strip() == version
    depends = run(clone, "dpkg-deb", "--field", package, "Depends")
    assert f"postgresql-{major}" in depends and "libssl" in depends

    run(clone, "dpkg-deb", "--extract", package, destdir)
    shutil.rmtree(clone)
    run_readme_example(start())


def test_pgxn_archive(clone, destdir, start):
    run(clone, "make", "dist")
    (made,) = clone.glob("hotcache-*.zip")
    archive = made.rename(clone.parent / made.name)
    shutil.rmtree(clone)

    top = zipfile.Path(archive, f"{archive.stem}/")
    meta = json.loads((top / "META.json").read_text())
    assert archive.stem == f"{meta['name']}-{meta['version']}"
    assert all((top / meta["provides"]["hotcache"][key]).exists() for key in ("file", "docfile"))

    # pgxn has no DESTDIR, so the private copy gets what its own pg_config needs for a build.
    pg_config = f"{destdir}{BINDIR}/pg_config"
    run(destdir, "ln", "-s", "/usr/include", "usr/include")
    run(destdir, "mkdir", "-p", run(destdir, pg_config, "--libdir").strip())
    run(archive.parent, "pgxn", "install", "--nosudo", "--pg_config", pg_config, archive)
    run_readme_example(start())
