import numpy as np


def write_system(folder, frames=7, atoms=3, width=6, seed=0, forces=False, raw=True, **arrays):
    """A DeePKS system. A keyword replaces a file, or with None leaves it out."""
    random = np.random.default_rng(seed)
    elements = np.broadcast_to([8, *[1] * (atoms - 1)], (frames, atoms))[..., None]
    files = {
        "l_e_delta": random.normal(size=(frames, 1)),
        "dm_eig": random.random((frames, atoms, width)),
        "conv": np.ones(frames, bool),
        "atom": np.concatenate([elements, random.random((frames, atoms, 3))], axis=2),
    }
    if forces:
        files["l_f_delta"] = random.normal(size=(frames, atoms, 3))
        files["grad_vx"] = random.normal(size=(frames, atoms, 3, atoms, width))
    folder.mkdir(parents=True)
    for name, array in {**files, **arrays}.items():
        if array is not None:
            np.save(folder / f"{name}.npy", array)
    if raw:
        (folder / "system.raw").write_text(
            f"# natom natom_raw nao nproj\n{atoms} {atoms} 24 {width}\n"
        )
    return str(folder)
