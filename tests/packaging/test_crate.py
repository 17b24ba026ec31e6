"""What the packaged crate and the image's build context hold. `./dev package` installs the crate for real."""

import re
import shutil
import subprocess
import tomllib

import pytest
import yaml

from devtools.paths import LINTERS, ROOT

# Without a literal path the group is empty, and the test fails. What `include!` takes, build.rs has written.
_EMBEDDING = re.compile(r'include_(?:str|bytes)!\s*\(\s*(?:"([^"]+)")?')


def files_at(*paths):
    found = [file for path in paths for file in (path, *path.rglob("*")) if file.is_file()]
    return {str(file.resolve().relative_to(ROOT)) for file in found}


@pytest.fixture(scope="module")
def needed():
    """Every file that the build or the unit tests read."""
    sources = list((ROOT / "src").rglob("*.rs"))
    embedded = [(source, path) for source in sources for path in _EMBEDDING.findall(source.read_text())]
    assert embedded
    assert [source for source, path in embedded if not (path and (source.parent / path).exists())] == []
    directories = re.findall(r'rerun-if-changed=([^"]+)', (ROOT / "build.rs").read_text())
    assert "migrations" in directories
    always = [ROOT / name for name in ("Cargo.toml", "Cargo.lock", "build.rs", "LICENSE", *directories)]
    return files_at(*always, *sources, *(source.parent / path for source, path in embedded))


def test_the_crate_holds_every_embedded_file_and_no_python(needed):
    command = ["cargo", "package", "--list", "--allow-dirty", "--locked"]
    packaged = set(subprocess.check_output(command, cwd=ROOT, text=True).splitlines())
    assert needed - packaged == set()
    assert [name for name in packaged if name.endswith(".py")] == []


def test_the_images_build_context_holds_every_embedded_file(needed):
    lines = (ROOT / "docker" / "Dockerfile.dockerignore").read_text().splitlines()
    everything, *exceptions = [line for line in lines if not line.startswith("#")]
    assert everything == "*"
    assert all(line.startswith("!") for line in exceptions)
    assert needed - files_at(*(path for line in exceptions for path in ROOT.glob(line[1:]))) == set()


def test_the_chart_is_of_the_crates_version():
    version = tomllib.loads((ROOT / "Cargo.toml").read_text())["package"]["version"]
    assert yaml.safe_load((ROOT / "charts" / "meshwright" / "Chart.yaml").read_text())["appVersion"] == version


def test_a_copyleft_licence_and_a_git_source_are_refused(tmp_path):
    def crate(name, licence, dependencies=""):
        (tmp_path / name / "src").mkdir(parents=True)
        (tmp_path / name / "src" / "lib.rs").touch()
        manifest = f'[package]\nname = "{name}"\nversion = "1.0.0"\nedition = "2024"\nlicense = "{licence}"\n'
        (tmp_path / name / "Cargo.toml").write_text(f"{manifest}[dependencies]\n{dependencies}")
        return tmp_path / name

    stranger = crate("stranger", "GPL-3.0-only")
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false"]
    for step in (["init"], ["add", "."], ["commit", "--message=Start"]):
        subprocess.run([*git, *step], cwd=stranger, check=True, capture_output=True)
    ours = crate("ours", "Apache-2.0", f'stranger = {{ git = "{stranger.as_uri()}" }}')
    shutil.copy(ROOT / "deny.toml", ours)

    # The clone goes to a Cargo home of the test's own.
    command = ["env", f"CARGO_HOME={tmp_path}", LINTERS / "bin" / "cargo-deny", "check", "licenses", "sources"]
    done = subprocess.run(command, cwd=ours, capture_output=True, text=True)
    assert done.returncode != 0
    assert sorted(re.findall(r"error\[([-a-z]+)\]", done.stderr)) == ["rejected", "source-not-allowed"], done.stderr
